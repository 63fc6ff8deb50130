"""Real uv, against wheels that the tests build."""

import tarfile
import zipfile

import pytest

from workbench.errors import ToolError
from workbench.sandbox.agreements import Agreements
from workbench.sandbox.environments import Environments
from workbench.workspace.paths import Workspace


@pytest.fixture
def publish(tmp_path, monkeypatch, closed_port):
    wheels = tmp_path / "wheels"
    wheels.mkdir()
    monkeypatch.setenv("UV_FIND_LINKS", str(wheels))
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{closed_port}")

    def publish(name, version, *needs):
        about = f"{name}-{version}.dist-info"
        metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        metadata += [f"Requires-Dist: {need}" for need in needs]
        with zipfile.ZipFile(wheels / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}/__init__.py", f"VERSION = {version!r}")
            wheel.writestr(f"{about}/METADATA", "\n".join(metadata) + "\n")
            wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{about}/RECORD", "")

    return publish


@pytest.fixture
def home(tmp_path):
    return Workspace.at(tmp_path / "home")


@pytest.fixture
def environments(home, publish):
    return Environments(home)


def installed(environment):
    return sorted(path.stem for path in environment.glob("*.dist-info"))


def test_the_lock_records_every_version_and_fixes_them(environments, publish, tmp_path):
    publish("outer", "1.0", "inner")
    publish("inner", "1.0")
    lock = environments.resolve(["Outer>=1"])
    assert lock == "inner==1.0\nouter==1.0\n"
    (tmp_path / "requirements.lock").write_text(lock)
    publish("inner", "2.0")
    assert installed(environments.prepare(tmp_path, ["outer"])) == ["inner-1.0", "outer-1.0"]


def test_a_tool_sees_its_own_packages_and_none_of_ours(
    environments, publish, tmp_path, program, call, sandbox, files
):
    publish("packaging", "0.1")
    code = """
        import importlib.util, packaging
        def tool(): return [packaging.VERSION, importlib.util.find_spec("yaml")]
    """
    test = "from tool import tool\ndef test_it(): assert tool() == ['0.1', None]"
    environment = environments.prepare(tmp_path, ["packaging"])
    tool = program(code, beside={"test_tool.py": test}, environment=environment)
    assert call(tool) == ["0.1", None]
    assert [case.outcome for case in sandbox.pytest(tool, files=files).cases] == ["passed"]


def test_a_tool_cannot_change_its_environment(environments, publish, program, call, confined):
    publish("inner", "1.0")
    code = "import inner\ndef tool(): open(inner.__file__, 'w')"
    with pytest.raises(ToolError, match="PermissionError"):
        call(program(code, environment=environments.ensure("inner==1.0"), files="write"))


def test_without_a_lock_versions_are_resolved_once(environments, home, publish, tmp_path):
    publish("inner", "1.0")
    first = environments.prepare(tmp_path, ["inner"])
    publish("inner", "2.0")
    assert Environments(home).prepare(tmp_path, ["inner"]) == first
    assert environments.prepare(tmp_path, []) is None


def test_a_damaged_cache_is_made_again(environments, publish, tmp_path):
    publish("inner", "1.0")
    environment = environments.prepare(tmp_path, ["inner"])
    for record in (*environment.parent.glob("*.lock"), environment / "inner" / "__init__.py"):
        record.write_text("")
    (environment / "requirements.lock").unlink()
    assert (environments.prepare(tmp_path, ["inner"]) / "inner" / "__init__.py").read_text()


def test_a_lock_cannot_add_a_package(environments, publish, tmp_path):
    publish("inner", "1.0")
    publish("stowaway", "1.0")
    (tmp_path / "requirements.lock").write_text("inner==1.0\nstowaway==1.0\n")
    assert installed(environments.prepare(tmp_path, ["inner"])) == ["inner-1.0"]
    with pytest.raises(ToolError, match=r"requirements\.lock is older"):
        environments.prepare(tmp_path, ["inner>=2"])


def test_a_source_distribution_is_never_built(environments, tmp_path):
    source = tmp_path / "built-1.0"
    source.mkdir()
    (source / "setup.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with tarfile.open(tmp_path / "wheels" / "built-1.0.tar.gz", "w:gz") as archive:
        archive.add(source, source.name)
    with pytest.raises(ToolError, match="no usable wheels"):
        environments.resolve(["built"])
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "text",
    [
        "a @ file:///a.whl",
        "./folder",
        "a-1.0-py3-none-any.whl",
        "a.tar.gz",
        "-e .",
        "a==1 --hash=x",
        "a\n-r more.txt",
        "a; os_name == '${HOME}'",
    ],
)
def test_urls_paths_and_options_are_refused(environments, text):
    with pytest.raises(ToolError, match="not a package requirement"):
        environments.resolve([text])
    with pytest.raises(ToolError, match=r"requirements\.lock:1"):
        environments.ensure(text)


def test_a_projects_uv_settings_are_ignored(environments, publish, tmp_path, monkeypatch):
    publish("inner", "1.0")
    publish("inner", "2.0")
    (tmp_path / "uv.toml").write_text('resolution = "lowest"')
    monkeypatch.chdir(tmp_path)
    assert environments.resolve(["inner"]) == "inner==2.0\n"


def test_a_package_that_a_model_named_waits_for_a_person(environments, home, publish, tmp_path):
    publish("my_pkg", "1.0")
    Agreements(home).hold(["My_Pkg"])
    assert Agreements(home).pending_packages(["my.pkg>=1", "typed"]) == ["my.pkg>=1"]
    with pytest.raises(ToolError, match="Nobody has agreed to install my-pkg"):
        environments.prepare(tmp_path, ["my-pkg"])
    assert not (home.state / "environments").exists()
    Agreements(home).agree(["My_Pkg"])
    assert installed(environments.prepare(tmp_path, ["my-pkg"])) == ["my_pkg-1.0"]
    assert Agreements(home).pending_packages(["my-pkg[extra]"]) == ["my-pkg[extra]"]


def test_a_later_hold_does_not_stop_a_tool_that_a_person_wrote(
    environments, home, publish, tmp_path
):
    publish("inner", "1.0")
    environment = environments.prepare(tmp_path, ["inner"])
    Agreements(home).hold(["inner"])
    assert Environments(home).prepare(tmp_path, ["inner"]) == environment
