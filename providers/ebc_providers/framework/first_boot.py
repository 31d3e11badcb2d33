"""What a check-in tells the platform: whether this machine's first boot has succeeded."""

_ADVICE = "see `early-boot-config status` or the console"


def failure() -> str | None:
    """Name the step that failed, if one has. This leaves the machine, so it gives no reason."""
    from ebc_core.state.progress import GATHER, progress  # The source's providers do not need it.

    now = progress()
    if (step := now.obstacle()) and step.name == GATHER:
        return f"early-boot-config could not gather the user data; {_ADVICE}"
    if step:
        return f"ebc-apply did not finish its {step.title}; {_ADVICE}"
    if now.missing_packages:
        return f"the image lacks a package that the settings need; {_ADVICE}"
    return f"the machine is in safe mode; {_ADVICE}" if now.in_safe_mode else None
