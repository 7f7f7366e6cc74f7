"""Pictures that are composed on the fly, to train the film check and the joint localiser."""
