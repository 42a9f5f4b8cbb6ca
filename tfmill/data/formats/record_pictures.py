from tfmill.data.formats import record_images

Picture = record_images.ImageFeature  # RENAME
picture = record_images.image_feature  # RENAME
