import json
import subprocess
import sys
import sysconfig
import zipfile

from tests.cli.support import REPOSITORY

PLAY = REPOSITORY / "examples" / "play.py"


def test_the_wheel_is_whole_and_runs_the_example_outside_the_checkout(cli):
    def run(*command):
        # With npm out of reach, the build leaves the checkout's console alone.
        env = cli.environment | {"PATH": str(cli.folder)}
        subprocess.run([sys.executable, "-m", *command], cwd=REPOSITORY, env=env, check=True, capture_output=True)

    run("pip", "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", cli.folder, REPOSITORY)
    [wheel] = cli.folder.glob("*.whl")
    shipped = zipfile.ZipFile(wheel).namelist()
    assert {name.partition("/")[0] for name in shipped if ".dist-info" not in name} == {"batonflow"}
    for folder in ("storage/migrations", "connectors/script/preludes", "schemas/sentences"):
        files = {f"batonflow/{folder}/{file.name}" for file in (REPOSITORY / folder).iterdir() if file.is_file()}
        assert files and files <= set(shipped)

    home = cli.folder / "venv"
    run("venv", "--without-pip", home)
    run("pip", "--python", home / "bin" / "python", "install", "--no-deps", "--no-index", "--no-compile", wheel)
    # This lends the dependencies but not the checkout, since .pth files in a folder added this way are not read.
    [site_packages] = home.glob("lib/*/site-packages")
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    cli.environment.pop("PYTHONPATH", None)
    command = [home / "bin" / "python", PLAY, "--json"]
    done = subprocess.run(command, cwd=cli.folder, env=cli.environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["variables"]["amount_cents"] == 467240149
