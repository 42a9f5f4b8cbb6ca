"""The textbook pipeline's `preprocessing_fn` and `run_fn`: z-scored floats, and the CNN of TensorFlow's tutorial."""

from typing import Any

import keras
import tensorflow as tf
import tensorflow_transform as tft


def preprocessing_fn(inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    pixels = tf.reshape(tf.io.decode_raw(inputs["image"][:, 0], tf.uint8), [-1, 32, 32, 3])
    return {"image": tft.scale_to_z_score(tf.cast(pixels, tf.float32)), "label": inputs["label"]}


def run_fn(arguments: Any) -> None:
    transform = tft.TFTransformOutput(arguments.transform_output)

    def batches(patterns: list[str]) -> tf.data.Dataset:
        def parse(records: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            parsed = tf.io.parse_example(records, transform.transformed_feature_spec())
            return parsed["image"], parsed["label"]

        records = tf.data.TFRecordDataset(tf.io.gfile.glob(patterns), "GZIP").shuffle(10_000).batch(32)
        return records.map(parse, num_parallel_calls=tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)

    layers: list[keras.Layer] = [keras.Input((32, 32, 3))]
    for width in (32, 64):
        layers += [keras.layers.Conv2D(width, 3, activation="relu"), keras.layers.MaxPooling2D()]
    layers += [keras.layers.Conv2D(64, 3, activation="relu"), keras.layers.Flatten()]
    model = keras.Sequential([*layers, keras.layers.Dense(64, "relu"), keras.layers.Dense(10, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(batches(arguments.train_files), epochs=10, validation_data=batches(arguments.eval_files), verbose=0)

    layer = transform.transform_features_layer()
    spec = {"image": transform.raw_feature_spec()["image"]}

    def serve(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"probabilities": model(layer(tf.io.parse_example(examples, spec))["image"], training=False)}

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.track(layer)
    archive.add_endpoint("serving_default", serve, [tf.TensorSpec([None], tf.string, "examples")])
    archive.write_out(arguments.serving_model_dir, verbose=False)
