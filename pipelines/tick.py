"""One run in a Kubernetes CronJob's pod. The argument is a packed recipe in base64."""

import base64
import json
import sys

from tfmill.core.base.errors import Refused, exiting
from tfmill.core.recipe import shipping
from tfmill.core.training import cluster
from tfmill.pipelines.runners import local

if __name__ == "__main__":
    with exiting():
        recipe = shipping.unpack(base64.b64decode(sys.argv[1]).decode())
        cluster.IN_CRON_JOB.set(True)
        result = local.run(recipe)
    print(json.dumps(result.plain()))
    sys.exit(Refused.exit_status if result.status == "refused" and recipe.cloud.fail_on_refusal else 0)
