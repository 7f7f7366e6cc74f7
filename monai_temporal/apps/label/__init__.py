"""The MONAI Label app and its reading page."""
