"""Where the DAG runs: on this machine, on Vertex AI or on Kubeflow."""
