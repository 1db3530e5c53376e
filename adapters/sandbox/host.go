package sandbox

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/system/fspath"
)

// A host is what every sandbox takes from the machine.
type host struct {
	home string
	// view has the system and the toolchains.
	view view
	// env is the host's whole environment. The settings of "go env -w" serve as its defaults.
	env map[string]string
	// goModules and cargoHome hold the user's own downloads.
	goModules, cargoHome string
}

var (
	systemDirs = []string{
		"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/sys/devices/system/cpu", "/nix/store", "/snap",
	}
	// rootsSecrets must be hidden from root, which owns them and so can read them even without capabilities.
	rootsSecrets = []string{"/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private"}

	// managers are where version managers keep toolchains, within the home directory.
	managers = []string{
		".asdf", ".tool-versions", ".goenv", ".pyenv", ".rustup", ".volta", ".nodenv", ".config/mise", ".local/lib", ".local/pipx",
		".local/share/fnm", ".local/share/mise", ".local/share/pipx", ".local/share/pypoetry", ".local/share/uv/python", ".local/share/uv/tools",
	}
	// managerVariables name toolchains that are installed in other places.
	managerVariables = []string{
		"GOROOT", "PYENV_ROOT", "RUSTUP_HOME", "VOLTA_HOME", "ASDF_DATA_DIR", "MISE_DATA_DIR", "VIRTUAL_ENV", "CONDA_PREFIX",
	}
	// tools are the programs whose symbolic links are followed to find where they are installed.
	tools = []string{"git", "go", "node", "npm", "python3", "pytest", "cargo"}
)

func inspectHost() host {
	h := host{home: filepath.Clean(os.Getenv("HOME")), env: map[string]string{}}
	if !filepath.IsAbs(h.home) || h.home == "/" {
		h.home = "/home/sandbox"
	}
	configHome := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), h.inHome(".config"))
	goSettings, _ := os.ReadFile(cmp.Or(os.Getenv("GOENV"), filepath.Join(configHome, "go", "env"))) // most users have no such file
	for _, entry := range append(strings.Split(string(goSettings), "\n"), os.Environ()...) {
		if name, value, ok := strings.Cut(entry, "="); ok {
			h.env[name] = value
		}
	}
	goPath, _, _ := strings.Cut(cmp.Or(h.env["GOPATH"], h.inHome("go")), ":")
	h.goModules = cmp.Or(h.env["GOMODCACHE"], filepath.Join(goPath, "pkg", "mod"))
	h.cargoHome = cmp.Or(h.env["CARGO_HOME"], h.inHome(".cargo"))

	h.showSystem()
	h.view.put(scratch, "", "/tmp")
	h.view.put(scratch, "", h.home)
	h.showToolchains()
	return h
}

func (h host) inHome(name string) string { return filepath.Join(h.home, name) }

func (h *host) showSystem() {
	h.view = view{{kind: devices, path: "/dev"}, {kind: process, path: "/proc"}}
	for _, dir := range systemDirs {
		if target, err := os.Readlink(dir); err == nil && strings.HasPrefix(fspath.Resolve(dir), "/usr/") {
			h.view.put(link, target, dir)
		} else {
			h.view.show(readable, dir)
		}
	}
	if os.Geteuid() == 0 {
		for _, path := range rootsSecrets {
			h.view.hide(path)
		}
	}
}

func (h *host) showToolchains() {
	var dirs []string
	for _, name := range managers {
		dirs = append(dirs, h.inHome(name))
	}
	for _, name := range managerVariables {
		dirs = append(dirs, h.env[name])
	}
	bins := filepath.SplitList(h.env["PATH"])
	for _, name := range tools {
		if path, err := exec.LookPath(name); err == nil {
			bins = append(bins, filepath.Dir(fspath.Resolve(path)))
		}
	}
	for _, bin := range bins {
		dirs = append(dirs, h.installation(filepath.Clean(bin)))
	}
	dirs = append(dirs, h.goModules)
	slices.Sort(dirs) // so that none is shown again within another
	for _, dir := range dirs {
		if !fspath.Within(dir, h.home) && !fspath.Within(dir, "/tmp") {
			h.view.showOnce(dir)
		}
	}
}

// installation returns the directory that the programs in bin need. That is bin's parent if the parent
// looks like an installation prefix, and otherwise bin itself.
func (h host) installation(bin string) string {
	prefix := filepath.Dir(bin)
	has := func(name string) bool { return exists(filepath.Join(prefix, name)) }
	shared := fspath.Within(prefix, h.home) || prefix == h.inHome(".local") || prefix == "/tmp"
	isPrefix := slices.ContainsFunc([]string{"lib", "libexec", "VERSION"}, has)
	if filepath.Base(bin) != "bin" || shared || h.view.shows(bin) || has(".git") || !isPrefix {
		return bin
	}
	return prefix
}
