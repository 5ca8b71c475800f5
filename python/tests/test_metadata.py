"""From `[project]` to a wheel's metadata, with `packaging` as the judge."""

import importlib.metadata
import unicodedata
import zipfile

import pytest
from packaging.licenses import canonicalize_license_expression
from packaging.metadata import Metadata
from packaging.requirements import Requirement
from support import AXPY, KERNELS, edit, project, python, run, unpack, wheel


@pytest.fixture
def folder(tmp_path):
    settings = f'targets = ["cpu"]\nsignatures = ["{AXPY}"]'
    return project(tmp_path / "plain", "Plain.Kernels", KERNELS / "plain.cpp", settings)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def core_metadata(folder, about):
    """As `packaging` reads and validates it, and the command's warnings."""
    edit(folder, '"1.0"', f'"1.0"\n{about}')
    done = run("tch-xpu", "wheel", folder, "--metadata", env={"TOKEN": "secret"})
    return Metadata.from_email(done.stdout), done


def test_the_metadata_is_the_projects(folder):
    (folder / "README.md").write_text("# Plain\n\nText.\n")
    (folder / "LICENSE").write_text("Terms.")
    about = """"v1.0-RC1"
description = "Kérnels"
readme = "README.md"
license = "MIT"
license-files = ["LICENSE"]
authors = [{ name = "A, B", email = "a@example.invalid" }, { name = "C" }]
keywords = ["sycl", "esimd"]
urls = { Source = "https://example.invalid" }
requires-python = ">=3.11"
dependencies = ["torch>=2.10", "c [d] (<2, >1)", "e @ file:///e.whl"]
optional-dependencies = { My_Tests = ["a", "b; os_name == 'x' or os_name == 'y'"] }"""
    edit(folder, '"1.0"', about)
    # The command finds the package through python, too.
    (built,) = wheel(folder, env={"TCH_XPU_PYTHON_PACKAGE": None})
    with zipfile.ZipFile(built) as contents:
        info = "plain_kernels-1.0rc1.dist-info"
        assert contents.read(f"{info}/licenses/LICENSE") == b"Terms."
        found = Metadata.from_email(contents.read(f"{info}/METADATA"))
    assert (found.summary, found.description) == ("Kérnels", "# Plain\n\nText.\n")
    assert (found.author, found.author_email) == ("C", '"A, B" <a@example.invalid>')
    assert (found.keywords, found.provides_extra) == (["sycl", "esimd"], ["my-tests"])
    assert found.project_urls == {"Source": "https://example.invalid"}
    assert (found.license_expression, str(found.requires_python)) == ("MIT", ">=3.11")
    *own, bound = map(str, found.requires_dist)
    assert bound in ("torch<2.13", "torch>=2.13")
    assert own == [
        "torch>=2.10",
        "c[d]<2,>1",
        "e @ file:///e.whl",
        'a; extra == "my-tests"',
        'b; (os_name == "x" or os_name == "y") and extra == "my-tests"',
    ]


@pytest.mark.parametrize(
    "what, marker",
    [
        ("Some_Name[An.Extra] (>=1.0, !=1.5.*)", None),
        ("a===1.0+local", "python_version >= '3.11' or 'arm' in platform_machine"),
        ("a @ https://example.invalid/a;b.whl", None),
        ("a @ git+https://${TOKEN}@example.invalid/a@v1", "os.name == 'posix'"),
    ],
)
def test_a_requirement_keeps_its_meaning(folder, what, marker):
    written = f"{what} ; {marker}" if marker else what
    lists = f'dependencies = ["{written}"]\noptional-dependencies.A_b = ["{written}"]'
    found, _ = core_metadata(folder, lists)
    both = f"({marker}) and extra == 'a-b'" if marker else "extra == 'a-b'"
    assert found.requires_dist == [
        Requirement(written),
        Requirement(f"{what} ; {both}"),
    ]


@pytest.mark.parametrize(
    "written",
    [
        "MIT OR Apache-2.0",
        "mit or (apache-2.0 With llvm-exception AND bsd-3-clause)",
        "LicenseRef-Mine.2 and licenseref-Other",
        "GPL-2.0+ OR lgpl-2.1 OR mpl-1.1+",
    ],
)
def test_a_licence_is_written_as_packaging_would(folder, written):
    _, done = core_metadata(folder, f'license = "{written}"')
    wanted = canonicalize_license_expression(written)
    assert f"License-Expression: {wanted}\n" in done.stdout and not done.stderr


@pytest.mark.parametrize(
    "about, cause",
    [
        *(
            (f'license = "{text}"', "license = { text =")
            for text in ["Apache 2.0", "BSD", "MIT OR", "Privé", ""]
        ),
        ('license = "DocumentRef-a:LicenseRef-b"', "wanted"),
        ("license = 3", "a string or a table"),
        ('license = { file = "absent" }', "cannot read"),
        ('license = { file = "plain.cpp", text = "" }', "either `file` or `text`"),
        ('license-files = ["LICEN[CS]E*"]', "no file matches"),
        ('license-files = ["../plain/plain.cpp"]', "inside the project"),
        ('license-files = ["[a"]', "no pattern"),
        ('readme = { text = "", content-type = "text/html" }', "text/markdown"),
        (
            'readme = { text = "", content-type = "text/plain; charset=latin1" }',
            "UTF-8",
        ),
        ('readme = { path = "a" }', "unknown key `path`"),
        ('description = "a\\u2028b"', "one line"),
        ('dependencies = ["numpy; python_version < 3.12"]', "wanted a requirement"),
        ('dependencies = ["numpy>=1.*"]', "wanted a requirement"),
        ('requires-python = "3.10"', "requires-python"),
        ('requires-python = ">=3.8,<3.10"', "needs Python 3.10"),
        ('urls = { a = "b", "a " = "c" }', "another URL"),
        ('scripts.a = "plain_kernels"', "module:function"),
        ('scripts."../a" = "b:c"', "cannot name"),
        ('entry-points.console_scripts.a = "b:c"', "in `scripts`"),
        ('entry-points."a]b".a = "b:c"', "wanted a group"),
        ('import-names = ["a", "b.class"]', "a name to import"),
        ('import-names = ["a; public"]', "; private"),
        ('import-namespaces = ["a"]\nimport-names = ["a"]', "listed twice"),
        ('dynamic = ["version"]', "has a value too"),
        ('dynamic = ["name"]', "other than `name`"),
    ],
)
def test_bad_metadata_is_an_error_with_its_key_and_line(folder, about, cause):
    edit(folder, '"1.0"', f'"1.0"\n{about}')
    error = run("tch-xpu", "wheel", folder, status=1).stderr
    key = about.split()[0].split(".")[0]
    assert f"line 4: project.{key}" in error and cause in error
    assert not (folder / "dist").exists()


def test_tables_patterns_and_commas_are_taken(folder):
    terms = "Terms\r\n\r\n\x0c\r\nRequires-Dist: évil\r\n"
    names = ["LICENCE.txt", "legal/a b/LICENSE", "build/LICENSE", "terms", "read.me"]
    write(folder, dict.fromkeys(names, terms))
    about = """license = { file = "./terms" }
license-files = ["LICEN[CS]E*", "**/LICENSE"]
readme = { file = "read.me", content-type = "text/markdown; charset=UTF-8; variant=GFM" }
urls."Bugs, issues" = "https://example.invalid/a;b,c"
keywords = ["a, b", "c"]
import-names = ["mine ; private"]
import-namespaces = ["mine.plugins"]"""
    found, done = core_metadata(folder, about)
    assert found.license.split() == terms.split() and not found.requires_dist
    assert found.license_files == ["terms", "LICENCE.txt", "legal/a b/LICENSE"]
    assert found.description == terms.replace("\r", "")
    ((label, url),) = found.project_urls.items()
    texts = [unicodedata.normalize("NFKC", text) for text in [label, *found.keywords]]
    assert (texts, url) == (
        ["Bugs, issues", "a, b", "c"],
        "https://example.invalid/a;b,c",
    )
    assert (found.import_names, found.import_namespaces) == (
        ["mine ; private"],
        ["mine.plugins"],
    )
    assert found.metadata_version == "2.5" and not done.stderr


def test_texts_in_place_and_an_empty_list_of_imports(folder):
    about = """license.text = "Apache 2.0"
readme = { text = "Hello", content-type = "text/x-rst" }
import-names = []"""
    found, _ = core_metadata(folder, about)
    assert (found.license, found.description, found.import_names) == (
        "Apache 2.0",
        "Hello",
        [],
    )


@pytest.mark.parametrize(
    "written", [">=3.9", ">=3.8, <3.14", "~=3.7", "!=3.11.*", ">=3.12", ">3.9"]
)
def test_requires_python_promises_no_more_than_the_tag(folder, written):
    found, _ = core_metadata(folder, f'requires-python = "{written}"')
    for minor in range(6, 16):
        version = f"3.{minor}.1"
        is_wanted = minor >= 10 and version in Requirement(f"a{written}").specifier
        assert (version in found.requires_python) == is_wanted


@pytest.mark.parametrize(
    "setting, name, text",
    [
        ('version-file = "VERSION"', "VERSION", "\ufeffv2.5.0\r\n"),
        ('version-file = "v.py"', "v.py", "a = '1'\r\n__version__: str = '2.5.0'\r\n"),
        (
            '[tool.hatch.version]\npath = "v.py"',
            "v.py",
            "__version__ = version = '2.5.0'",
        ),
        ('[tool.setuptools.dynamic]\nversion.file = ["V"]', "V", "2.5.0"),
        (
            '[tool.setuptools.dynamic]\nversion.attr = "a.V"',
            "src/a/__init__.py",
            'V = "2.5.0"',
        ),
    ],
)
def test_a_dynamic_version_comes_from_a_file(folder, setting, name, text):
    edit(folder, 'version = "1.0"', 'dynamic = ["version"]')
    with (folder / "pyproject.toml").open("a") as file:
        file.write(setting)
    write(folder, {name: text})
    assert "\nVersion: 2.5.0\n" in run("tch-xpu", "wheel", folder, "--metadata").stdout


def test_a_dynamic_version_comes_from_a_git_tag_and_stays_in_an_archive(folder):
    edit(folder, 'version = "1.0"', 'dynamic = ["version", "dependencies"]')
    local = dict.fromkeys(run("git", "rev-parse", "--local-env-vars").stdout.split())
    here = {"cwd": folder, "env": local}

    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        run("git", *identity, "-c", "commit.gpgsign=false", *arguments, **here)

    def version():
        done = run("tch-xpu", "wheel", ".", "--metadata", **here)
        assert "nothing gives `dependencies`" in done.stderr
        return Metadata.from_email(done.stdout).version

    for step in ["init"], ["add", "--all"], ["commit", "--no-verify", "-m", "one"]:
        git(*step)
    assert "git tag v1.0" in run("tch-xpu", "wheel", ".", status=1, **here).stderr
    git("tag", "v0.3.1")
    assert str(version()) == "0.3.1"
    git("commit", "--no-verify", "--allow-empty", "-m", "two")
    later = version()
    assert later.public == "0.3.2.dev1"
    python("import tch_xpu.build as backend; backend.build_sdist('..')", **here)
    run("tar", "-xf", f"plain_kernels-{later}.tar.gz", cwd=folder.parent)
    here["cwd"] = folder.parent / f"plain_kernels-{later}"
    assert version() == later
    write(folder, {"setup.py": "setup(install_requires=['numpy'])"})
    assert "write it in [project]" in run("tch-xpu", "wheel", folder, status=1).stderr


def test_a_wheel_has_entry_points_and_every_licence(folder, tmp_path):
    about = """"1.0"
scripts.plain-info = "plain_kernels:library.kernel"
gui-scripts.view = "plain_kernels.a : b [extra]"
entry-points."vllm.general_plugins"."my plugin" = "plain_kernels\""""
    edit(folder, '"1.0"', about)
    write(folder, {"LICENSE": "Mine."})
    (info,) = unpack(*wheel(folder), tmp_path / "site").glob("*.dist-info")
    installed = importlib.metadata.Distribution.at(info)
    assert [(e.group, e.name, e.module, e.attr) for e in installed.entry_points] == [
        ("console_scripts", "plain-info", "plain_kernels", "library.kernel"),
        ("gui_scripts", "view", "plain_kernels.a", "b"),
        ("vllm.general_plugins", "my plugin", "plain_kernels", None),
    ]
    names = Metadata.from_email(installed.read_text("METADATA")).license_files
    mine, ours, *_ = ((info / "licenses" / name).read_text() for name in names)
    assert mine == "Mine." and "Permission is hereby granted" in ours
    assert all(f"\n{crate} " in ours for crate in ["tch-xpu", "pyo3", "cxx", "object"])
    assert any(b"Intel" in file.read_bytes() for file in info.glob("licenses/oneapi/*"))
