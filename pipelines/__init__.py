"""From a recipe to a DAG, and the runners that execute it."""
