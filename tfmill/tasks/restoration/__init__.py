"""Image restoration, such as denoising and super-resolution: an image for each image."""
