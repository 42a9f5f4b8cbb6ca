"""The textbook pipeline's `preprocessing_fn` and `run_fn`: z-scored floats, and the CNN of TensorFlow's tutorial."""

from typing import Any

import keras
import tensorflow as tf
import tensorflow_transform as tft


def preprocessing_fn(inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """Decodes and standardizes the images, for the stock Transform."""
    pixels = tf.reshape(tf.io.decode_raw(inputs["image"][:, 0], tf.uint8), [-1, 32, 32, 3])
    return {"image": tft.scale_to_z_score(tf.cast(pixels, tf.float32)), "label": inputs["label"]}


def run_fn(arguments: Any) -> None:
    """Trains for ten epochs and saves the model, for the stock Trainer."""
    transform = tft.TFTransformOutput(arguments.transform_output)
    model = _build_model()
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    train = _dataset(arguments.train_files, transform)
    validation = _dataset(arguments.eval_files, transform)
    model.fit(train, epochs=10, validation_data=validation, verbose=0)
    _save(model, transform, arguments.serving_model_dir)


def _dataset(patterns: list[str], transform: tft.TFTransformOutput) -> tf.data.Dataset:
    def parse(records: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        features = tf.io.parse_example(records, transform.transformed_feature_spec())
        return features["image"], features["label"]

    records = tf.data.TFRecordDataset(tf.io.gfile.glob(patterns), "GZIP").shuffle(10_000).batch(32)
    return records.map(parse, num_parallel_calls=tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)


def _build_model() -> keras.Model:
    return keras.Sequential(
        [
            keras.Input((32, 32, 3)),
            keras.layers.Conv2D(32, 3, activation="relu"),
            keras.layers.MaxPooling2D(),
            keras.layers.Conv2D(64, 3, activation="relu"),
            keras.layers.MaxPooling2D(),
            keras.layers.Conv2D(64, 3, activation="relu"),
            keras.layers.Flatten(),
            keras.layers.Dense(64, "relu"),
            keras.layers.Dense(10, "softmax"),
        ]
    )


def _save(model: keras.Model, transform: tft.TFTransformOutput, folder: str) -> None:
    transform_layer = transform.transform_features_layer()
    feature_spec = {"image": transform.raw_feature_spec()["image"]}

    def serve(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        features = transform_layer(tf.io.parse_example(examples, feature_spec))
        return {"probabilities": model(features["image"], training=False)}

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.track(transform_layer)
    archive.add_endpoint("serving_default", serve, [tf.TensorSpec([None], tf.string, "examples")])
    archive.write_out(folder, verbose=False)
