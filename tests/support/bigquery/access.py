"""Who may use what: a dataset's ``access``, the IAM policy of a table or routine, and row access policies."""

import json

from tests.support.bigquery.errors import Refusal


class Access:
    def __init__(self, catalog):
        self._catalog = catalog

    def shown(self, dataset, query):
        """Return a dataset's resource. Below policy version 3, a condition is hidden in the name of its role."""
        if query.get("accessPolicyVersion") == "3" or "access" not in dataset:
            return dataset
        return dataset | {"access": [_without_condition(item) for item in dataset["access"]]}

    def check(self, body, query, before=()):
        """Refuse an ``access`` list that BigQuery would."""
        if "access" not in body:
            return
        if any("condition" in item for item in [*body["access"], *before]) and query.get("accessPolicyVersion") != "3":
            raise Refusal("invalid", "The dataset has conditional bindings, so accessPolicyVersion must be 3.")
        for item in (item for item in body["access"] if item not in before):
            self._check_grant(item)
            for key, group in (("view", "tables"), ("routine", "routines")):
                if key in item:
                    name = item[key]["projectId"], item[key]["datasetId"], item[key][f"{group[:-1]}Id"]
                    if not self._catalog.find(name, group):
                        raise Refusal("invalid", f"{key.title()} {'.'.join(name)} was not found.")

    def get_policy(self, request, group):
        entry = self._catalog.get(request.name, group)
        bindings = entry.grants
        if (request.body or {}).get("options", {}).get("requestedPolicyVersion") != 3:
            bindings = [_without_condition(binding) for binding in bindings]
        return {"etag": str(len(json.dumps(entry.grants)))} | ({"bindings": bindings} if bindings else {})

    def set_policy(self, request, group):
        policy, merged = request.body["policy"], {}
        if policy.get("etag") not in (None, self.get_policy(request, group)["etag"]):
            raise Refusal("aborted", "There were concurrent policy changes.", 409)
        for binding in policy.get("bindings", ()):
            self._check_grant(binding)
            if "condition" in binding and policy.get("version") != 3:
                raise Refusal("invalid", "A policy with conditions must have version 3.")
            same = merged.setdefault((binding["role"], str(binding.get("condition"))), binding | {"members": []})
            same["members"] = sorted({*same["members"], *binding["members"]})
        self._catalog.get(request.name, group).grants = list(merged.values())
        return self.get_policy(request, group)

    def _check_grant(self, item):
        text = json.dumps(item)
        if "_withcond_" in text:
            raise Refusal("invalid", f"Role {item['role']} is not supported for this resource.")
        if "deleted:" in text or any(account in text for account in self._catalog.deleted_accounts):
            raise Refusal("invalid", f"An account does not exist: {text}")


def _without_condition(item):
    if "condition" not in item:
        return item
    return {key: value for key, value in item.items() if key != "condition"} | {"role": f"{item['role']}_withcond_0a1b"}
