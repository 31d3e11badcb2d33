"""Stand-ins for the stores of secrets, each with the metadata service that gives its identity."""

import base64
import json
import re
from urllib.parse import parse_qsl, urlsplit

from support import servers

SCHEMES = {
    "aws-secretsmanager": "aws-secretsmanager://{}",
    "aws-ssm": "aws-ssm://{}",
    "gcp": "gcp-secretmanager://my-project/{}",
    "azure": "azure-keyvault://my-vault/{}",
}
_GOOGLE_ACCOUNT = "/computeMetadata/v1/instance/service-accounts/default"
AZURE_VM = {"subscriptionId": "s", "resourceGroupName": "g", "name": "web", "vmScaleSetName": ""}


class Clouds:
    """A handler. `without_identity` and `denials` count the requests that are refused first."""

    def __init__(self, secrets, keys=("AKIDEXAMPLE", "CANARY-key", "CANARY-session")):
        self.secrets, self.without_identity, self.denials = secrets, 0, 0
        self._ec2 = servers.with_role(servers.imds(None), *keys)

    def attach(self, node, server, platform):
        """Make the node a machine on this platform: aws, gcp or azure."""
        variables = {
            "aws": ("AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_ENDPOINT_URL"),
            "gcp": ("GCE_METADATA_HOST", "CLOUDSDK_API_ENDPOINT_OVERRIDES_SECRETMANAGER"),
            "azure": ("EARLY_BOOT_CONFIG_METADATA_URL", "EARLY_BOOT_CONFIG_KEY_VAULT_URL"),
        }
        node.env |= dict.fromkeys(variables[platform], server.url)
        if platform == "azure":
            node.dmi(chassis_asset_tag="7783-7084-3265-9085-8269-3286-77")

    def __call__(self, request):
        _, _, path, query, _ = urlsplit(request.path)
        query = dict(parse_qsl(query))
        if re.search("security-credentials/$|default/(token|identity)|oauth2/token", path):
            self.without_identity -= 1
            if self.without_identity >= 0:
                return 400 if "oauth2" in path else 404, ""
        if path.endswith("/placement/region"):
            return 200, "eu-west-1"
        if path.startswith("/latest/"):
            return self._ec2(request)
        if path.startswith(_GOOGLE_ACCOUNT) and request.headers["Metadata-Flavor"] == "Google":
            if path.endswith("/identity"):
                return 200, f"jwt-{query['format']}-{query['audience']}"
            return 200, json.dumps({"access_token": "CANARY-google"})
        if path.startswith("/metadata/") and request.headers["Metadata"] == "true":
            if path == "/metadata/identity/oauth2/token":
                return 200, json.dumps({"access_token": f"CANARY-{query['resource']}"})
            return 200, AZURE_VM[path.rpartition("/")[2]]
        self.denials -= 1
        if found := re.fullmatch(
            r"/v1/projects/my-project/secrets/(.+)/versions/(.+):access", path
        ):
            return self._google(request, *found.groups())
        if path.startswith("/secrets/") and "api-version" in query:
            return self._azure(request, path.removeprefix("/secrets/"))
        return self._aws(request) if request.headers["X-Amz-Target"] else (418, "")

    def _google(self, request, name, version):
        if self.denials >= 0 or request.headers["Authorization"] != "Bearer CANARY-google":
            return _error(403, request, status="PERMISSION_DENIED")
        value = self.secrets.get(name if version == "latest" else f"{name}/{version}")
        if value is None:
            return _error(404, request, status="NOT_FOUND")
        return 200, json.dumps({"payload": {"data": base64.b64encode(value.encode()).decode()}})

    def _azure(self, request, name):
        if request.headers["Authorization"] != "Bearer CANARY-https://vault.azure.net":
            return _error(401, request, code="Unauthorized")
        if self.denials >= 0:
            return _error(403, request, code="Forbidden", innererror={"code": "ForbiddenByRbac"})
        if name not in self.secrets:
            return _error(404, request, code="SecretNotFound")
        return 200, json.dumps({"value": self.secrets[name]})

    def _aws(self, request):
        asked = json.loads(request.body)
        if self.denials >= 0 or "/eu-west-1/" not in request.headers["Authorization"]:
            return 400, json.dumps({"__type": "AccessDeniedException", "Message": "CANARY"})
        if (value := self.secrets.get(asked.get("SecretId") or asked["Name"])) is None:
            code = "ResourceNotFoundException" if "SecretId" in asked else "ParameterNotFound"
            return 400, json.dumps({"__type": code})
        reply = {"SecretString": value} if "SecretId" in asked else {"Parameter": {"Value": value}}
        return 200, json.dumps(reply)


def _error(number, request, **fields):
    return number, json.dumps({"error": {"message": str(request.headers), **fields}})


def store_for(node, serve, store, secrets):
    """Serve these secrets to the node from one of `SCHEMES`, and return the handler."""
    clouds = Clouds(secrets)
    clouds.server = serve(clouds)
    clouds.attach(node, clouds.server, store.partition("-")[0])
    return clouds


def file_from(source, path="/etc/app/secret", more=""):
    return f'[settings.provision.files."{path}"]\ncontents.source = {json.dumps(source)}\n{more}\n'
