"""One run in a Kubernetes CronJob's pod. The argument is a packed recipe in base64."""

import base64
import json
import sys

from tfmill.base.errors import Refused, exiting
from tfmill.config import shipping
from tfmill.pipelines.runners import local
from tfmill.training import cluster

if __name__ == "__main__":
    with exiting():
        recipe = shipping.unpack(base64.b64decode(sys.argv[1]).decode())
        cluster.IN_CRON_JOB.set(True)
        result = local.run(recipe)
    print(json.dumps(result.to_dict()))
    sys.exit(Refused.exit_status if result.status == "refused" and recipe.cloud.fail_on_refusal else 0)
