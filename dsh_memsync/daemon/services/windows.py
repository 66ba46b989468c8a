"""A scheduled task, for Windows."""

import getpass
import os
import shlex
import subprocess
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from dsh_memsync.daemon.services.model import DESCRIPTION, Command, Manager, Service


def _file(service: Service) -> Path:
    return service.home / "memsync" / f"{service.name}.xml"


def _render(service: Service) -> str:
    windowless = Path(service.python).with_name("pythonw.exe")
    python = str(windowless) if windowless.exists() else service.python
    arguments = subprocess.list2cmdline([*service.arguments, "--home", str(service.home)])
    # A trigger for any user's logon needs an administrator.
    user = escape("\\".join(filter(None, (os.environ.get("USERDOMAIN"), getpass.getuser()))))
    return f"""\
<?xml version="1.0"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo><Description>{escape(DESCRIPTION)}</Description></RegistrationInfo>
  <Triggers>
    <LogonTrigger><Enabled>true</Enabled><UserId>{user}</UserId></LogonTrigger>
  </Triggers>
  <Principals>
    <Principal id="Author">
      <UserId>{user}</UserId>
      <LogonType>InteractiveToken</LogonType>
      <RunLevel>LeastPrivilege</RunLevel>
    </Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <RestartOnFailure><Interval>PT1M</Interval><Count>255</Count></RestartOnFailure>
  </Settings>
  <Actions Context="Author">
    <Exec>
      <Command>{escape(python)}</Command>
      <Arguments>{escape(arguments)}</Arguments>
    </Exec>
  </Actions>
</Task>
"""


def _command(task: str) -> list[str]:
    program, arguments = (
        ElementTree.fromstring(task).findtext(f".//{{*}}{tag}", "") for tag in ("Command", "Arguments")
    )
    return [program, *(word.strip('"') for word in shlex.split(arguments, posix=False))]


def _schtasks(verb: str, service: Service, *words: str, may_fail: bool = False) -> Command:
    return Command(("schtasks", verb, "/TN", service.name, *words), may_fail)


MANAGER = Manager(
    file=_file,
    render=_render,
    command=_command,
    start=lambda service: [
        _schtasks("/End", service, may_fail=True),
        _schtasks("/Create", service, "/XML", str(_file(service)), "/F"),
        _schtasks("/Run", service),
    ],
    stop=lambda service: [
        _schtasks("/End", service, may_fail=True),
        _schtasks("/Delete", service, "/F", may_fail=True),
    ],
    advice="It starts whenever you log on.",
    encoding="utf-16",
)
