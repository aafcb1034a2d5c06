"""A real systemd as process 1 of private namespaces, with its own root, network and control group.

It sees this machine's /usr, and this Python as /opt/stillyou, read-only, and runs none of the distribution's units.
stillyou itself is a copy that belongs to root, whatever the owner and the modes of the checkout.
"""

import compileall
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from rigs import ROOT, program, until
from rigs.desktop import BUS_CONFIG

OWNER = 1000
_PYTHON = f"python{sysconfig.get_python_version()}"
_LOG = "[Service]\nStandardOutput=append:/log\n"
_FILES = {
    "etc/passwd": f"root:x:0:0::/root:/bin/sh\nowner:x:{OWNER}:{OWNER}::/home/owner:/bin/sh\n",
    "etc/group": f"root:x:0:\ninput:x:104:\nowner:x:{OWNER}:\n",
    "etc/hosts": "127.0.0.1 localhost\n",
    "etc/hostname": "laptop\n",
    "etc/machine-id": "1" * 32 + "\n",
    "etc/ld.so.conf": "/opt/python/lib\n",
    "etc/bus.conf": BUS_CONFIG.format("unix:path=/run/dbus/system_bus_socket"),
    "log": "",
    "opt/stillyou/pyvenv.cfg": "home = /opt/python/bin\n",
    f"opt/stillyou/lib/{_PYTHON}/site-packages/here.pth": "/opt/code\n/opt/packages\n",
    **{f"etc/systemd/system/{name}.target": "[Unit]\n" for name in ("sysinit", "basic", "multi-user", "shutdown")},
    **{f"etc/systemd/{scope}/service.d/log.conf": _LOG for scope in ("system", "user")},
    **{f"etc/systemd/user/{name}.target": "[Unit]\n" for name in ("basic", "default", "shutdown")},
    "etc/systemd/user/dbus.socket": "[Socket]\nListenStream=%t/bus\n",
    "etc/systemd/user/dbus.service": "[Service]\n"
    "ExecStart=dbus-daemon --session --address=systemd: --systemd-activation\n",
    "etc/systemd/user/notifications.service": "[Service]\nType=dbus\nBusName=org.freedesktop.Notifications\n"
    "ExecStart=/usr/bin/python3 -m dbusmock -t notification_daemon -l /dev/null\n",
    "etc/systemd/system/bus.service": "[Service]\nType=forking\nRuntimeDirectory=dbus\n"
    "ExecStart=dbus-daemon --config-file /etc/bus.conf --fork\n",
    "etc/systemd/system/logind.service": "[Unit]\nRequires=bus.service\nAfter=bus.service\n"
    "[Service]\nExecStart=/usr/bin/python3 -m dbusmock -t logind -l /dev/null\n",
    "etc/systemd/system/polkit.service": "[Unit]\nRequires=bus.service\nAfter=bus.service\n"
    "[Service]\nExecStart=/usr/bin/python3 -m dbusmock -t polkitd -l /dev/null\n",
    "etc/systemd/system/owner.service": "[Service]\nType=notify\nUser=owner\nDelegate=yes\nRuntimeDirectory=user/1000\n"
    "Environment=XDG_RUNTIME_DIR=/run/user/1000\nExecStart=/lib/systemd/systemd --user\n",
}
_BOOT = """
set -e
cd "$1"
mount --bind . . && cd "$PWD"
share() { mkdir -p "$2" && mount --bind -o ro "$1" "$2"; }
share /usr usr; share "$2" opt/python; share "$3" opt/packages
mount -t tmpfs -o mode=755 none usr/share/polkit-1
for stock in system user system-generators user-generators user-environment-generators; do
    [ ! -d usr/lib/systemd/$stock ] || mount -t tmpfs -o mode=755 none usr/lib/systemd/$stock
done
for own in dev run sys; do mount --bind $own $own; done
for node in null zero full random urandom tty; do touch dev/$node; mount --bind /dev/$node dev/$node; done
mount -t proc none proc; share proc/sys proc/sys
mount -t cgroup2 none sys/fs/cgroup
pivot_root . mnt && cd / && umount -l /mnt
ldconfig -X
exec setpriv --bounding-set=-sys_boot,-sys_module,-sys_time,-sys_rawio /lib/systemd/systemd --unit=multi-user.target
"""


class Machine:
    def __init__(self):
        for name in ("systemctl", "unshare", "nsenter", "setpriv", "dbus-daemon"):
            program(name)
        mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
        self._cgroups = next((mount[1] for mount in mounts if mount[2] == "cgroup2"), "")
        if os.geteuid() or not os.access(self._cgroups, os.W_OK):
            pytest.skip("needs root, and control groups that it may write")

    def __enter__(self):
        self._scratch = tempfile.TemporaryDirectory()  # a socket's path must be short
        self.root = Path(self._scratch.name) / "root"
        for path, text in _FILES.items():
            self.write(path, text)
        for path in ("dev", "home/owner", "mnt", "proc", "run", "sys/fs/cgroup", "tmp", "var/tmp", "opt/stillyou/bin"):
            (self.root / path).mkdir(parents=True, exist_ok=True)
        links = {name: f"usr/{name}" for name in ("bin", "sbin", "lib", "lib64")}
        links |= {"opt/stillyou/bin/python": f"/opt/python/bin/{_PYTHON}", "var/run": "../run", "dev/ptmx": "pts/ptmx"}
        for link, target in links.items():
            (self.root / link).symlink_to(target)
        shutil.copytree(ROOT / "daemon/stillyou", code := self.root / "opt/code/stillyou")
        for shipped in ("models", "systemd"):
            shutil.copytree(ROOT / shipped, code / shipped)
        compileall.compile_dir(code, quiet=1)
        subprocess.run(["chmod", "-R", "u=rwX,go=rX", self.root], check=True)
        os.chown(self.root / "home/owner", OWNER, OWNER)
        for path, mode in {"log": 0o666, "tmp": 0o1777, "var/tmp": 0o1777}.items():
            (self.root / path).chmod(mode)

        own = Path("/proc/self/cgroup").read_text().partition("0::")[2].strip()
        self._cgroup = Path(tempfile.mkdtemp(prefix="stillyou-test-", dir=self._cgroups + own))
        self._cgroup.chmod(0o755)
        private = "unshare --pid --mount --net --ipc --uts --cgroup --fork --kill-child"
        start = f'echo $$ > {self._cgroup}/cgroup.procs && exec {private} sh -c "$@"'
        shared = self.root, sys.base_prefix, Path(pytest.__file__).parents[1]
        self._env = {"PATH": "/usr/sbin:/usr/bin", "container": "test"}
        self._process = subprocess.Popen(["sh", "-c", start, "-", _BOOT, "-", *shared], env=self._env, umask=0o022)
        try:
            until(lambda: (self.root / "run/systemd/private").exists() or self._process.poll() is not None)
            assert self._process.poll() is None
            self._init = (self._cgroup / "init.scope/cgroup.procs").read_text().split()
            self._init = next(pid for pid in self._init if pid != str(self._process.pid))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        until(lambda: "populated 0" in (self._cgroup / "cgroup.events").read_text())
        for folder, _, _ in os.walk(self._cgroup, topdown=False):
            Path(folder).rmdir()
        print((self.root / "log").read_text())
        self._scratch.cleanup()

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def run(self, *command, owner=False, check=True, **env):
        enter = ["nsenter", "--target", self._init, "--all", "--root", "--wd"]
        if owner:
            enter += ["--setuid", str(OWNER), "--setgid", str(OWNER)]
            env |= {"HOME": "/home/owner", "XDG_RUNTIME_DIR": "/run/user/1000"}
        done = subprocess.run(
            [*enter, *command], env=self._env | env, capture_output=True, text=True, input="", umask=0o022
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def stillyou(self, *arguments, **options):
        return self.run("/opt/stillyou/bin/python", "-m", "stillyou", *arguments, **options)

    def show(self, unit, name, owner=False):
        scope = ["--user"] if owner else []
        return self.run("systemctl", *scope, "show", "--value", "-p", name, unit, owner=owner).stdout.strip()
