# This is a template. `make rpm` runs packaging/rpm_spec.py, which fills in the parts marked
# "generated" from data-providers.d. The source RPM holds the result.

# One distribution feeds every subpackage, so generated dependencies would give each of them all.
%{?python_disable_dependency_generator}

# Fallbacks for an rpm without Fedora's macros, such as Debian's.
%if %{undefined python3_sitelib}
%global python3 /usr/bin/python3
%global python3_sitelib %{_prefix}/lib/python3/dist-packages
%global python3_version %(%{python3} -c 'import sysconfig; print(sysconfig.get_python_version())' 2>/dev/null)
%global _sharedstatedir /var/lib
%global _buildshell /bin/bash
%global _docdir_fmt %%{NAME}
%global __brp_compress %{nil}
%endif
%if %{undefined _unitdir}
%global _unitdir %{_prefix}/lib/systemd/system
%global _presetdir %{_prefix}/lib/systemd/system-preset
%global _udevrulesdir %{_prefix}/lib/udev/rules.d
%define systemd_post() [ $1 -ne 1 ] || systemctl --no-reload preset %{*} || :
%define systemd_preun() [ $1 -ne 0 ] || systemctl --no-reload disable %{*} || :
%endif

# Fedora's macro for removal also stops the units, and with them kubelet and all else that
# requires one of them. This only disables them.
%define disable_on_removal() [ $1 -ne 0 ] || systemctl --no-reload disable %{*} || :

%global provider_bin %{_libexecdir}/%{name}/bin
%global provider_links %{_datadir}/%{name}/data-providers.d
%global login_units ebc-host-keys.service ebc-safe-mode.service
%global cluster_units ebc-cluster-prepare.service ebc-cluster-reconcile.service ebc-cluster-bootstrap.service ebc-cluster-watch.service

# The files of one of pyproject.toml's commands. Arguments: its name and its Python package.
%define command_files() %{expand:
%{_bindir}/%1
%{python3_sitelib}/%2/
%{_mandir}/man8/%1.8*
%{_datadir}/bash-completion/completions/%1
%{_datadir}/fish/vendor_completions.d/%1.fish
%{_datadir}/zsh/site-functions/_%1
}

Name:           early-boot-config
Version:        0.3.0
Release:        1%{?dist}
Summary:        First-boot configuration for Linux images
License:        Apache-2.0
# Made by `make rpm`.
Source0:        early_boot_config-%{version}.tar.gz
BuildArch:      noarch

BuildRequires:  python3-devel >= 3.11
BuildRequires:  python3dist(click) >= 8.1
BuildRequires:  python3dist(hatchling) >= 1.12
BuildRequires:  python3dist(pip)
BuildRequires:  pyproject-rpm-macros
BuildRequires:  systemd-rpm-macros

# mock and Koji build the source RPM without Python, so the version is not known then.
%if "%{?python3_version}" != ""
Requires:       python(abi) = %{python3_version}
%endif
Requires:       python3dist(click) >= 8.1
Requires:       python3dist(jinja2) >= 3.1
Requires:       python3dist(msgspec) >= 0.18.6
Requires:       python3dist(pyyaml) >= 6
# Only for writing TOML. Fedora no longer has it.
Recommends:     python3dist(toml) >= 0.10.2
# For encrypted and for signed user data.
Recommends:     age
Recommends:     openssh
# As meta requirements these set no order, and so form no loop with the variants.
# generated: variant-platforms
# In a new image, the scriptlets can enable the units only if systemd is installed first.
%{?systemd_ordering}

%description
At first boot, runs one provider for each source of user data, merges their
settings in name order, and delivers the result. This package holds the
orchestrator; install a variant's package to get providers.

# generated: packages
%package apply
Summary:        Makes the network, disks, files and users that the settings ask for
Requires:       %{name} = %{version}-%{release}
Requires:       shadow-utils
Requires(post): findutils
Recommends:     ca-certificates
Recommends:     util-linux
Suggests:       cryptsetup
Suggests:       mdadm
%{?systemd_ordering}

%description apply
Once, before logins, turns the delivered settings into a network, disks, files,
systemd units, users and host settings. Then it installs packages and runs
commands. This is what makes a cloud-config or an Ignition config take effect.

%package cloud
Summary:        The defaults of a cloud image, in place of cloud-init
Requires:       %{name}-apply = %{version}-%{release}
Recommends:     cloud-utils-growpart
Recommends:     openssh-server
Recommends:     sudo
# While cloud-init is enabled, the platform's keys and user data are left to it.
Conflicts:      cloud-init
Conflicts:      cloud-init-base
Provides:       cloud-init = 25.1
%{?systemd_ordering}

%description cloud
One file of settings that makes a default user with sudo and the platform's
SSH keys, even after a failed first boot. It also takes the host name from the
platform, grows the root, and falls back to DHCP. It answers for cloud-init's
command and units. It brings the generic variant, unless the image has another.

%package cluster
Summary:        Shared CAs, certificate renewal and bootstrap for cluster nodes
Requires:       %{name}-apply = %{version}-%{release}
Requires:       coreutils
Requires:       python3dist(cryptography) >= 38
Requires:       python3dist(requests) >= 2.28
Requires:       util-linux
Recommends:     e2fsprogs
Suggests:       python3dist(psycopg) >= 3.1
Suggests:       python3dist(pymysql) >= 1
%{?systemd_ordering}

%description cluster
Keeps the CAs of a cluster's servers in step through a datastore, renews
certificates, restarts services when the address or the clock changes, and
initializes or joins the cluster, with a wipe and a reboot if that fails.

%package publish
Summary:        Gets user data to a machine through a bucket, vSphere or a CD image
Requires:       %{name} = %{version}-%{release}
Requires:       python3dist(pyvmomi) >= 8
Recommends:     python3dist(boto3) >= 1.26
Recommends:     python3dist(google-cloud-storage) >= 2.7
Recommends:     python3dist(pycdlib) >= 1.12
Recommends:     python3dist(cryptography) >= 38
Suggests:       openssh-clients
Suggests:       qemu-img
Suggests:       qemu-kvm

%description publish
For a workstation, not for an image. Validates user data, then uploads it and
prints a stub with a signed URL, sets it on a virtual machine, or writes a
disc. It also has the code that tries an image in QEMU.

%prep
%autosetup -n early_boot_config-%{version}

%build
%if %{defined pyproject_wheel}
%pyproject_wheel
%else
%{python3} -m hatchling build --target wheel
%endif

%install
%if %{defined pyproject_install}
%pyproject_install
%else
%{python3} -m pip install --no-index --no-deps --no-compile --root-user-action ignore \
    --target staged dist/*.whl
rm staged/*.dist-info/{RECORD,REQUESTED,direct_url.json}
# As Fedora's macro does. A message about a missing library then names an RPM, and not pip.
echo rpm >staged/early_boot_config-%{version}.dist-info/INSTALLER
install -D -t %{buildroot}%{_bindir} staged/bin/*
install -d %{buildroot}%{python3_sitelib}
cp -a staged/ebc_* staged/*.dist-info %{buildroot}%{python3_sitelib}
# Fedora compiles by itself. Hashes stay valid in an image whose file times are reset.
%{python3} -m compileall -q --invalidation-mode checked-hash -s %{buildroot} -p / \
    %{buildroot}%{python3_sitelib}
%endif
# The packages decide which providers an image has, so the wheel's copies of them all must go.
rm -r %{buildroot}%{python3_sitelib}/ebc_orchestrator/variants
for launcher in providers/bin/*; do rm -f "%{buildroot}%{_bindir}/${launcher##*/}"; done

install -d %{buildroot}%{provider_bin} %{buildroot}%{_sysconfdir}/%{name}/user-data.d \
    %{buildroot}{%{_datadir},%{_libexecdir},%{_sysconfdir}}/%{name}/data-providers.d \
    %{buildroot}%{_sharedstatedir}/{%{name},%{name}-public,bottlerocket}
# generated: install
install -p -t %{buildroot}%{_libexecdir}/%{name} orchestrator/bin/*
%{python3} packaging/isolate_launchers.py %{python3} %{buildroot}%{_prefix}
%{python3} packaging/manuals.py %{buildroot}%{_datadir}
%if %{undefined pyproject_install}
gzip -9n %{buildroot}%{_mandir}/man8/*
%endif

install -Dpm 0644 -t %{buildroot}%{_unitdir} packaging/systemd/*.{service,target}
cp -r packaging/cloud/* %{buildroot}%{_unitdir}
ln -s cloud-init-network.service %{buildroot}%{_unitdir}/cloud-init.service
page=$(basename %{buildroot}%{_mandir}/man8/ebc-cloud-init.8*)
for name in cloud-init cloud-id; do
    ln -s ebc-cloud-init %{buildroot}%{_bindir}/$name
    ln -s $page %{buildroot}%{_mandir}/man8/$name${page#ebc-cloud-init}
done
install -Dpm 0644 -t %{buildroot}%{_prefix}/lib/%{name}/user-data.d packaging/user-data.d/*
install -Dpm 0644 -t %{buildroot}%{_presetdir} packaging/systemd/*.preset

%check
# The test suite needs libraries that no package does. This shows that each launcher starts.
for launcher in %{buildroot}{%{_bindir},%{provider_bin}}/* %{buildroot}%{_libexecdir}/%{name}/mount-discs; do
    PYTHONPATH=%{buildroot}%{python3_sitelib} %{python3} -B "$launcher" --version
done

# There is no restart on upgrade: these units are for a first boot.
%post
%systemd_post %{name}.target %{name}.service

%preun
%disable_on_removal %{name}.target %{name}.service

%post apply
# Release 0.2.0 made these links, for units and a dependency that are gone.
find %{_sysconfdir}/systemd/system -type l \( -path '*.wants/ebc-apply-*.service' -o -path '*.wants/ebc-summary.service' \
    -o -path '*/ebc-apply.service.requires/ebc-cluster-prepare.service' \) -delete 2>/dev/null || :
%systemd_post ebc-apply.service %{login_units}
# A machine that is running keeps its SSH host keys at its next boot, and `status` needs no root.
if [ -d /run/systemd/system ]; then
    ebc-apply --installed || :
fi

%preun apply
%disable_on_removal ebc-apply.service %{login_units}

# An upgrade of the apply package enables no unit, and a cloud image needs these.
%post cloud
%systemd_post %{login_units}

%post cluster
%systemd_post %{cluster_units}

%preun cluster
%disable_on_removal %{cluster_units}
# No workload requires the watcher, which cannot go on without its files.
%systemd_preun ebc-cluster-watch.service

%files
%license LICENSE
%doc README.md CHANGELOG.md docs
%command_files early-boot-config ebc_cli
%{python3_sitelib}/ebc_orchestrator/
%{python3_sitelib}/ebc_core/
%{python3_sitelib}/early_boot_config-%{version}.dist-info/
%{_unitdir}/%{name}.service
%{_unitdir}/%{name}-media.service
%{_unitdir}/%{name}-try.service
%{_unitdir}/%{name}-report.service
%{_unitdir}/%{name}.target
%{_libexecdir}/%{name}/mount-discs
%{_libexecdir}/%{name}/try-sshd
%{_presetdir}/80-%{name}.preset
# generated: drop-in-folders
%dir %{_datadir}/%{name}
%dir %{provider_links}
%dir %{_libexecdir}/%{name}
%dir %{_libexecdir}/%{name}/data-providers.d
%dir %{provider_bin}
%dir %{_sysconfdir}/%{name}
%dir %{_sysconfdir}/%{name}/data-providers.d
%dir %{_sysconfdir}/%{name}/user-data.d
%dir %attr(0700,root,root) %{_sharedstatedir}/%{name}
%dir %attr(0755,root,root) %{_sharedstatedir}/%{name}-public
%dir %attr(0700,root,root) %{_sharedstatedir}/bottlerocket

# generated: files
%files apply
%command_files ebc-apply ebc_apply
%{_unitdir}/ebc-apply.service
%{_unitdir}/ebc-host-keys.service
%{_unitdir}/ebc-safe-mode.service

%files cloud
%{_bindir}/cloud-id
%{_bindir}/cloud-init
%{_bindir}/ebc-cloud-init
%{_mandir}/man8/*cloud-i*.8*
%{_datadir}/bash-completion/completions/ebc-cloud-init
%{_datadir}/fish/vendor_completions.d/ebc-cloud-init.fish
%{_datadir}/zsh/site-functions/_ebc-cloud-init
%{_unitdir}/cloud-*
%{_unitdir}/ebc-boot-end.service
%dir %{_prefix}/lib/%{name}
%dir %{_prefix}/lib/%{name}/user-data.d
%{_prefix}/lib/%{name}/user-data.d/10-cloud.toml
%{_unitdir}/ebc-apply.service.d/
%{_unitdir}/%{name}-files.target

%files cluster
%command_files ebc-cluster ebc_cluster
%{_unitdir}/ebc-cluster-*.service

%files publish
%command_files ebc-publish ebc_publish

%changelog
* Wed Dec 30 2026 The early-boot-config project - 0.3.0-1
- See CHANGELOG.md for what is new, and for the steps of an upgrade

* Sat Dec 26 2026 The early-boot-config project - 0.2.0-1
- Add platforms, cloud-config, logins, the network, disks, commands and safe mode
- Add the cloud package, and put shared providers in packages of their own

* Fri Dec 25 2026 The early-boot-config project - 0.1.0-1
- First package
