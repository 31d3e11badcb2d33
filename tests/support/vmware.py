"""Stand-ins for open-vm-tools, and OVF environments."""

from xml.sax.saxutils import quoteattr


def guestinfo(node, values, tool="vmware-rpctool"):
    """Make the node a VMware guest with these guestinfo keys."""
    node.dmi(product_name="VMware7,1")
    for key, value in values.items():
        node.write(f"/guestinfo/{key}", value)
    shift = '[ "$1" = --cmd ] && shift || exit 2' if tool == "vmtoolsd" else ""
    node.tool(
        tool,
        f"""{shift}
        [ $# = 1 ] || exit 2
        case $1 in "info-set "*)
            rest=${{1#info-set }}
            printf %s "${{rest#* }}" >"{node / "guestinfo"}/${{rest%% *}}"; exit;;
        esac
        file="{node / "guestinfo"}/${{1#info-get }}"
        [ -f "$file" ] || {{ echo "No value found" >&2; exit 1; }}
        cat "$file"; echo""",
    )


def ovf(own, sibling=None, prefix="oe"):
    def section(values):
        at = f"{prefix}:" if prefix else ""
        rows = (f"<Property {at}key={quoteattr(k)} {at}value={quoteattr(v)}/>" for k, v in values)
        return f"<PropertySection>{''.join(rows)}</PropertySection>"

    namespace = "http://schemas.dmtf.org/ovf/environment/1"
    declared = f' xmlns="{namespace}" xmlns:{prefix}="{namespace}"' if prefix else ""
    entity = f"<Entity>{section(sibling)}</Entity>" if sibling else ""
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        f"<Environment{declared}>{entity}{section(own)}</Environment>\n"
    )
