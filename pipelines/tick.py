"""One run in a Kubernetes CronJob's pod. Manifests name this module, and pass a packed recipe in base64."""

import base64
import json
import sys

from tfmill.base.errors import Refused, exit_on_error
from tfmill.config import shipping
from tfmill.pipelines.runners import local
from tfmill.training import cluster


def main(encoded_recipe: str) -> None:
    with exit_on_error():
        recipe = shipping.unpack(base64.b64decode(encoded_recipe).decode())
        cluster.IN_CRON_JOB.set(True)
        result = local.run(recipe)
    print(json.dumps(result.to_dict()))
    if result.status == "refused" and recipe.cloud.fail_on_refusal:
        sys.exit(Refused.exit_status)


if __name__ == "__main__":
    main(sys.argv[1])
