"""The Debian packages in a local repository, and apt to put them in a Debian 13 system."""

import copy
import shutil

from ebc_core import __version__
from support.packaging import copy_of_source
from system.rig import debian13, releases

_SOURCE = "deb [trusted=yes] file:/mnt/debs ./"
_INDEX = "apt-ftparchive packages . >Packages"


class AptRepository:
    """What `make deb` builds."""

    def __init__(self, folder, release=None):
        self.folder, source = folder, folder / "source"
        if release:
            source.mkdir(parents=True)
            releases.unpack(release, source)
        else:
            copy_of_source(source)
        self.run(f"make -C source deb DEB_DIR=/mnt/debs; cd debs; {_INDEX}")
        shutil.rmtree(source)
        self.built = sorted(folder.glob("debs/*.deb"))

    def with_version(self, version, folder):
        """Return a copy, repacked under a later version. That is much quicker than a new build."""
        later = copy.copy(self)
        later.folder = shutil.copytree(self.folder, folder)
        later.run(f"""cd debs
        for archive in *.deb; do
            dpkg-deb --raw-extract $archive /tmp/$archive
            sed -i "s/{__version__}/{version}/g" /tmp/$archive/DEBIAN/control
            dpkg-deb -Znone --build /tmp/$archive $archive
        done
        {_INDEX}""")
        return later

    def run(self, script):
        """Run a script with the build tools, in the repository's folder."""
        script = f"mount -t tmpfs tmpfs /tmp; cd /mnt; {script}"
        return debian13.inside(debian13.builder(), script, shared=self.folder)

    def install(self, root, *packages):
        return self.apt(root, f"install {' '.join(packages)}")

    def apt(self, root, arguments):
        """Dependencies come from the distribution's mirror."""
        return self.with_sources(root, f"apt-get -y {arguments}")

    def with_sources(self, root, command):
        script = f"""echo '{_SOURCE}' >/etc/apt/sources.list.d/local.list
        apt-get update -qq
        {command}
        rm /etc/apt/sources.list.d/local.list"""
        return debian13.inside(root, script, shared=self.folder, online=True)
