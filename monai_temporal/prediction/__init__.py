"""What surrounds a prediction: the films that it is asked for, its output folder, and its record of finished work."""
