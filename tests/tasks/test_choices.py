from importlib import import_module

from tfmill import tasks
from tfmill.config import choices


def test_each_task_offers_the_names_that_it_implements():
    from tfmill.tasks.classification import losses
    from tfmill.tasks.inputs import augment
    from tfmill.training import options

    for name in tasks.TASKS.built_in:
        learner = (task := tasks.TASKS.get(name)).learner.load()
        own = learner.models() if task.for_sound else import_module(f"tfmill.tasks.{name}.models").MODELS
        assert set(task.choices.models) == set(own)
    offered = tasks.TASKS.get("classification").choices
    assert set(offered.augmentations) == {*augment.BUILT_IN, choices.FUNCTION}
    assert {*offered.losses, *choices.KERAS_LOSSES} == {
        *losses.BUILT_IN,
        *choices.KERAS_LOSSES,
        choices.KERAS_LOSS,
        choices.FUNCTION,
    }
    assert set(choices.CALLBACKS) == set(options.CALLBACKS)
