"""The steps that only folders of pictures or recordings take."""
