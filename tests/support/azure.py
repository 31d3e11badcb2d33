"""Stand-ins for Azure's provisioning disc and its WireServer."""

import base64
from xml.etree import ElementTree
from xml.sax.saxutils import escape

DISC = "/run/early-boot-config/media/rd_rdfe_stable.161212-1209"


def environment(custom_data=b"", password="CANARY", further=""):
    """The disc's ovf-env.xml."""
    further += f"<UserPassword>{escape(password)}</UserPassword>" if password else ""
    return (
        '\ufeff<?xml version="1.0" encoding="utf-8"?>\r\n'
        '<Environment xmlns="http://schemas.dmtf.org/ovf/environment/1"'
        ' xmlns:wa="http://schemas.microsoft.com/windowsazure"><wa:ProvisioningSection>'
        '<LinuxProvisioningConfigurationSet xmlns="http://schemas.microsoft.com/windowsazure">'
        f"<HostName>web</HostName><UserName>azureuser</UserName>{further}"
        f"<CustomData>{base64.encodebytes(custom_data).decode()}</CustomData>"
        "</LinuxProvisioningConfigurationSet></wa:ProvisioningSection>"
        "<wa:PlatformSettingsSection><wa:PlatformSettings/></wa:PlatformSettingsSection>"
        "</Environment>"
    )


class WireServer:
    """A handler. `reports` gets the state, sub-status and description of each valid report."""

    def __init__(self, imds, changes=0):
        """The goal state changes `changes` times, each time just after it has been read."""
        self.imds, self.incarnation, self.last, self.reports = imds, 1, 1 + changes, []

    def __call__(self, request):
        if not request.path.startswith("/machine"):
            return self.imds(request)
        if request.headers["x-ms-version"] != "2012-11-30":
            return 400, ""
        if (request.command, request.path) == ("GET", "/machine?comp=goalstate"):
            read, self.incarnation = self.incarnation, min(self.incarnation + 1, self.last)
            return 200, (
                f"<GoalState><Incarnation>{read}</Incarnation><Container><ContainerId>c-1"
                "</ContainerId><RoleInstanceList><RoleInstance><InstanceId>a&amp;b._web"
                "</InstanceId></RoleInstance></RoleInstanceList></Container></GoalState>"
            )
        health, role = ElementTree.fromstring(request.body), "Container/RoleInstanceList/Role"
        if health.findtext("GoalStateIncarnation") != str(self.incarnation):
            return 410, ""
        given = (request.command, request.path, request.headers["Content-Type"], health.tag)
        ids = [health.findtext(path) for path in ("Container/ContainerId", f"{role}/InstanceId")]
        expected = ("POST", "/machine?comp=health", "text/xml; charset=utf-8", "Health")
        if (
            given != expected
            or ids != ["c-1", "a&b._web"]
            or not request.headers["x-ms-agent-name"]
        ):
            return 400, ""
        fields = ("State", "Details/SubStatus", "Details/Description")
        self.reports.append(tuple(health.findtext(f"{role}/Health/{name}") for name in fields))
        return 200, ""
