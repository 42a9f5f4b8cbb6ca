from tfmill.data.formats import errors

OtherTask = errors.TaskMismatch  # RENAME
refuse_detection = errors.refuse_detection_task  # RENAME
