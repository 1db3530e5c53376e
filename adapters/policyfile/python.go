package policyfile

import (
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// The environment of a project that has no lock file lies in the work tree, where git ignores it. It also sees the
// packages that are installed already, so a project that has them all needs no network.
const (
	makeVenv = "python3 -m venv --system-site-packages .venv && echo '*' >.venv/.gitignore && .venv/bin/python -m pip install "
	// useVenv falls back on the usual Python in the user's own checkout, where setup does not run.
	useVenv = `PATH="$PWD/.venv/bin:$PATH" `
)

func (p project) findPython() {
	markers := p.find("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", "requirements*.txt", "test_*.py", "tests/test_*.py")
	if len(markers) == 0 {
		return
	}
	usesPytest := p.has("pytest.ini", "conftest.py", "tests/conftest.py") ||
		slices.ContainsFunc(markers, func(name string) bool {
			content := project{p.proposal, "."}.read(name)
			return strings.Contains(content, "pytest") || strings.Contains(content, "\ndef test_") || strings.HasPrefix(content, "def test_")
		})
	test := "-m unittest discover"
	switch {
	case usesPytest:
		test = "-m pytest"
	case p.has("tests/test*.py") && !p.has("tests/__init__.py"):
		test += " -s tests"
	}
	python, setup := p.pythonEnvironment(usesPytest)
	p.add("Python", strings.TrimPrefix(markers[0], p.dir+"/"), setup, python+" "+test)
}

// pythonEnvironment returns the command that starts Python with the project's dependencies, and the setup that
// installs them. A project that declares none gets no setup.
func (p project) pythonEnvironment(usesPytest bool) (python, setup string) {
	hasDependencies, extras := p.pythonManifest()
	switch {
	case p.has("uv.lock"):
		return "uv run python", strings.Join(slices.Concat([]string{"uv sync --frozen"}, extras), " --extra ")
	case p.has("poetry.lock"):
		return "poetry run python", strings.Join(slices.Concat([]string{"poetry install"}, extras), " --extras ")
	}
	python = "python3"
	if p.has("src/*.py", "src/*/*.py") && !p.has("src/__init__.py") {
		// Otherwise the tests would import an installed copy, which may be another checkout's.
		python = "PYTHONPATH=src python3"
	}
	var wanted []string
	for _, name := range []string{"requirements.txt", "requirements-dev.txt", "requirements_dev.txt", "requirements-test.txt"} {
		if p.has(name) {
			wanted = append(wanted, "-r "+name)
		}
	}
	switch {
	case len(extras) > 0:
		wanted = append(wanted, "-e '.["+strings.Join(extras, ",")+"]'")
	case hasDependencies:
		wanted = append(wanted, "-e .")
	case len(wanted) == 0:
		return python, ""
	}
	if usesPytest {
		wanted = append(wanted, "pytest")
	}
	return useVenv + python, makeVenv + strings.Join(wanted, " ")
}

// pythonManifest reports whether the project's own manifest lists dependencies, and returns its extras for tests.
func (p project) pythonManifest() (hasDependencies bool, extras []string) {
	var manifest struct {
		Project struct {
			Dependencies, Dynamic []string
			Extras                map[string][]string `toml:"optional-dependencies"`
		}
	}
	_ = toml.Unmarshal([]byte(p.read("pyproject.toml")), &manifest) // one that cannot be read lists nothing
	for _, name := range []string{"dev", "test", "testing", "tests"} {
		if len(manifest.Project.Extras[name]) > 0 {
			extras = append(extras, name)
		}
	}
	hasDependencies = len(manifest.Project.Dependencies) > 0 || slices.Contains(manifest.Project.Dynamic, "dependencies") ||
		strings.Contains(p.read("setup.py")+p.read("setup.cfg"), "install_requires")
	return hasDependencies, extras
}
