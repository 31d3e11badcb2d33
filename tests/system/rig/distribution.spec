# Empty stand-ins for the packages of an RPM distribution, which Debian does not have.
Name:           distribution
Version:        1
Release:        1
Summary:        What every image is assumed to have
License:        Apache-2.0
BuildArch:      noarch
Provides:       /bin/sh /usr/bin/python3 coreutils e2fsprogs kmod shadow-utils systemd-udev util-linux
Provides:       findutils
Provides:       python(abi) = 3.11
Provides:       python3dist(click) = 8.1.3
Provides:       python3dist(jinja2) = 3.1.2
Provides:       python3dist(msgspec) = 0.18.6
Provides:       python3dist(pyyaml) = 6.0

%description
%files

# A package of its own, so that a test can see whether it was pulled in: name, then provides.
%define separate() %{expand:
%package -n %1
Summary:        %1
Provides:       %{?2}%{!?2:%1} = 99
%description -n %1
%files -n %1
}

%package -n needs-cloud-init
Summary:        It depends on cloud-init
Requires:       cloud-init >= 22
%description -n needs-cloud-init
%files -n needs-cloud-init

%separate cloud-init
%separate open-vm-tools
%separate python3-botocore python3dist(botocore)
%separate python3-cryptography python3dist(cryptography)
%separate python3-pyvmomi python3dist(pyvmomi)
%separate python3-requests python3dist(requests)
%separate python3-toml python3dist(toml)
# rpms.py appends one for each variant-platform, and for any further package that a variant needs.
