"""The networks that classify pictures of sound, and how they are fitted."""
