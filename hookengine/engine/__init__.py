"""One conversation: `facade` and `host` are its public faces, `calls` decides, `state` keeps."""
