"""Networks, pretrained backbones, and the estimators that fit them. Nothing here knows a task."""
