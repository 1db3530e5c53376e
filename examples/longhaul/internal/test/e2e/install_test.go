package e2e

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
)

// withHome returns a pool whose commands find no host's settings but those in a new home.
func withHome(t *testing.T) (pool, testenv.Dir) {
	p, home := newPool(t), testenv.NewDir(t)
	p.Dir = p.Sub("it's mine")
	return p.inProcesses("HOME="+home.Path, "USERPROFILE="+home.Path, "LOCALAPPDATA=", "CLAUDE_CONFIG_DIR=", "CODEX_HOME="), home
}

const theirSettings = `{
  // Mine.
  "theme": "dark",
  "hooks": {
    "PostToolUse": [
      {"hooks": [{"type": "command", "command": "fmt"}]} // Keep.
    ]
  },
  "mcpServers": {"other": {"command": "x"}}
}
`

func TestInstallIsRepeatableAndReversible(t *testing.T) {
	t.Parallel()
	for host, files := range map[string]map[string]string{
		"claude": {".claude/settings.json": theirSettings, ".claude.json": `{"projects":{}}`},
		"codex":  {".codex/hooks.json": theirSettings, ".codex/config.toml": "# Mine.\nmodel = \"x\"\n"},
		"gemini": {".gemini/settings.json": "\uFEFF" + strings.ReplaceAll(theirSettings, "\n", "\r\n")},
		"dsh":    {".dsh/cordis.patch.yml": "# Mine.\n- id: x\n"},
		"hermes": {".hermes/config.yaml": "# Mine.\n", ".hermes/profiles/work/plugins/other/plugin.yaml": "", ".hermes/profiles/notes": ""},
	} {
		t.Run(host, func(t *testing.T) {
			p, home := withHome(t)
			assert.Equal(t, "Nothing to change.\n", p.do("install", host, "--uninstall"))
			for name, content := range files {
				home.Write(name, content)
			}
			planned := p.do("install", host, "--dry-run")
			assert.Empty(t, cmp.Diff(files, home.Files()))
			assert.NoDirExists(t, p.Path)

			assert.Contains(t, p.do("install", host), strings.ReplaceAll(planned, "Would write", "Done: write"))
			installed := home.Files()
			for name, content := range installed {
				old, existed := files[name]
				assert.Equal(t, !existed || content != old, strings.Contains(planned, home.Join(name)+"\n"), name)
				assert.Equal(t, strings.Contains(old, "Mine."), strings.Contains(content, "Mine."), name)
			}
			assert.Contains(t, p.do("install", host), "Nothing to change.")
			assert.Contains(t, p.do("install", host, "--uninstall", "--dry-run"), "Would ")
			assert.Empty(t, cmp.Diff(installed, home.Files()))

			p.do("install", host, "--uninstall")
			assert.Empty(t, cmp.Diff(files, home.Files()))
			assert.Empty(t, p.Files())
		})
	}
}

func TestInstalledHooksAndServersRun(t *testing.T) {
	p, home := withHome(t)
	p.create(step("a"))
	for host, file := range map[string]string{
		"claude": ".claude/settings.json", "codex": ".codex/hooks.json", "gemini": ".gemini/settings.json", "dsh": ".dsh/longhaul-hooks.json",
	} {
		p.do("install", host)
		var settings struct {
			Hooks map[string][]struct{ Hooks []struct{ Command string } }
		}
		require.NoError(t, json.Unmarshal([]byte(home.Read(file)), &settings))
		event := "UserPromptSubmit"
		if host == "gemini" {
			event = "BeforeAgent"
		}
		require.Len(t, settings.Hooks[event], 1, host)
		cmd := exec.Command("/bin/sh", "-c", settings.Hooks[event][0].Hooks[0].Command)
		cmd.Env, cmd.Stdin = p.command().Env, strings.NewReader("{"+member("hook_event_name", event)+"}")
		out, err := cmd.Output()
		require.NoError(t, err)
		assert.Contains(t, string(out), steadyLine, host)
	}

	type server struct {
		Command string
		Args    []string
	}
	self := p.command().Path
	for file, limit := range map[string][]string{".claude.json": nil, ".gemini/settings.json": {"--call-limit=630s"}} {
		var settings struct{ MCPServers map[string]server }
		require.NoError(t, json.Unmarshal([]byte(home.Read(file)), &settings))
		assert.Equal(t, server{
			self, append([]string{"--root", p.Path, "mcp", "--max-result=24000", "--no-context"}, limit...),
		}, settings.MCPServers["longhaul"])
	}
	assert.Contains(t, home.Read(".codex/config.toml"), fmt.Sprintf("[mcp_servers.longhaul]\ncommand = %q\n"+
		"args = [\"--root\",%q,\"mcp\",\"--max-result=24000\",\"--no-context\",\"--call-limit=630s\"]\n", self, p.Path))
	var patches []struct{ Insert []struct{ Config server } }
	require.NoError(t, yaml.Unmarshal([]byte(home.Read(".dsh/cordis.patch.yml")), &patches))
	assert.Equal(t, server{self, []string{"--root", p.Path, "mcp", "--max-result=24000", "--call-limit=630s"}}, patches[0].Insert[0].Config)
	assert.Empty(t, p.do("mcp", "--no-context"))
}

func TestBrokenSettingsStopTheWholeInstall(t *testing.T) {
	p, home := withHome(t)
	for _, c := range []struct{ host, file, content, want string }{
		{"claude", ".claude.json", "{\n\"a\": 1\n\"b\": 2}", "not valid JSON (line 3"},
		{"gemini", ".gemini/settings.json", "\xff\xfe{\x00}\x00", "save it as UTF-8"},
		{"codex", ".codex/config.toml", "[mcp_servers.longhaul]\n", "`[mcp_servers.longhaul]` is in the way"},
		{"dsh", ".dsh/cordis.patch.yml", "- a\nb: [", "not a YAML list"},
	} {
		home.Write(c.file, c.content)
		before := home.Files()
		said := p.fails("install", c.host)
		for _, want := range []string{home.Join(c.file), c.want, "nothing was changed"} {
			assert.Contains(t, said, want)
		}
		assert.Empty(t, cmp.Diff(before, home.Files()))
	}
}

func TestInstallKeepsLinksAndModesAndFollowsTheHostsVariables(t *testing.T) {
	p, home := withHome(t)
	home.Write("dotfiles/codex.toml", "")
	require.NoError(t, os.Chmod(home.Join("dotfiles/codex.toml"), 0o640))
	home.Symlink("x/config.toml", home.Join("dotfiles/codex.toml"))
	p = p.inProcesses("CODEX_HOME="+home.Join("x"), "CLAUDE_CONFIG_DIR="+home.Join("c"),
		"DSH_HOME="+home.Join("d"), "HERMES_HOME="+home.Join("h/profiles/work"))
	home.Write("h/profiles/work/config.yaml", "")
	for _, host := range []string{"codex", "claude", "dsh", "hermes"} {
		p.do("install", host)
	}
	for _, file := range []string{
		"dotfiles/codex.toml", "c/.claude.json", "d/cordis.patch.yml", "h/plugins/longhaul/plugin.yaml",
		"h/profiles/work/plugins/longhaul/plugin.yaml",
	} {
		assert.Contains(t, home.Read(file), "longhaul", file)
	}
	assert.Contains(t, home.Read("c/settings.json"), "hook claude")
	p.do("install", "codex", "--uninstall")
	assert.Empty(t, home.Read("dotfiles/codex.toml"))
	info, err := os.Stat(home.Join("x/config.toml"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o640), info.Mode())
}

func TestInstallHermesSaysWhatIsLeftToDo(t *testing.T) {
	p, home := withHome(t)
	home.Write(".hermes/profiles/work/config.yaml", "plugins:\n  enabled: [sagtask]\n")
	out := p.run("install", "hermes")
	for _, want := range []string{
		"hermes -p default plugins enable longhaul", "hermes -p work plugins enable longhaul", "tool_search:", p.Path,
	} {
		assert.Contains(t, out.stdout, want)
	}
	assert.Regexp(t, `^warning: SagTask is enabled.*hermes -p work plugins disable sagtask\n$`, out.stderr)
}

// releaseMain is a release that prints its version, and leaves other commands to the host under test.
const releaseMain = `package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
)

func main() {
	info, _ := debug.ReadBuildInfo()
	fmt.Println("release", info.Main.Version, os.Args[len(os.Args)-1])
	cmd := exec.Command(%q, os.Args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if cmd.Run() != nil {
		os.Exit(1)
	}
}
`

// withProxy returns a pool whose go command has these releases and no others, and that command's GOPATH.
func (p pool) withProxy(versions ...string) (pool, testenv.Dir) {
	const module = "github.com/longhaul/longhaul"
	const goMod = "module " + module + "\n\ngo 1.21\n"
	proxy, goPath := testenv.NewDir(p.T), testenv.NewDir(p.T)
	goPath.Write("go/telemetry/mode", "off") // or go leaves a child writing there
	releases := proxy.Sub(module + "/@v")
	releases.Write("list", strings.Join(versions, "\n"))
	for _, version := range versions {
		var archive bytes.Buffer
		files := zip.NewWriter(&archive)
		for name, content := range map[string]string{
			"go.mod": goMod, "examples/longhaul/main.go": strings.Replace(releaseMain, "%q", fmt.Sprintf("%q", p.command().Path), 1),
		} {
			file, err := files.Create(module + "@" + version + "/" + name)
			require.NoError(p.T, err)
			_, err = file.Write([]byte(content))
			require.NoError(p.T, err)
		}
		require.NoError(p.T, files.Close())
		releases.Write(version+".zip", archive.String())
		releases.Write(version+".mod", goMod)
		releases.Write(version+".info", "{"+member("Version", version)+"}")
	}
	return p.inProcesses("GOPROXY=file://"+filepath.ToSlash(proxy.Path), "GOSUMDB=off", "GOPRIVATE=",
		"GONOPROXY=", testenv.GoFlags("-modcacherw"), "GOTOOLCHAIN=local",
		"GOPATH="+goPath.Path, "GOMODCACHE="+goPath.Join("mod"), "GOBIN=", "XDG_CONFIG_HOME="+goPath.Path), goPath
}

func TestUpdateInstallsAReleaseWhichRefreshesTheHosts(t *testing.T) {
	p, home := withHome(t)
	p, goPath := p.withProxy("v0.1.0", "v0.2.0")
	const plugin = ".hermes/plugins/longhaul/__init__.py"
	for _, host := range []string{"hermes", "claude", "gemini"} {
		p.do("install", host)
	}
	p.do("install", "gemini", "--uninstall")
	current := home.Read(plugin)
	home.Write(plugin, "# old")

	assert.Contains(t, p.fails("update", "--to", "v0.9.0"), "nothing has changed")
	assert.Contains(t, p.inProcesses("PATH=").fails("update"), "needs the go command")
	assert.Equal(t, "# old", home.Read(plugin))

	out := p.do("update")
	assert.FileExists(t, goPath.Join("bin/longhaul"))
	assert.Contains(t, out, "release v0.2.0 hermes")
	assert.Contains(t, out, "release v0.2.0 claude")
	assert.NotContains(t, out, "gemini")
	assert.Equal(t, current, home.Read(plugin))

	home.Write(".claude.json", "{")
	said := p.inProcesses("GOBIN="+goPath.Join("other")).fails("update", "--to", "v0.1.0")
	assert.Contains(t, said, "release v0.1.0 hermes")
	assert.Contains(t, said, "the release is installed, but install claude failed")
}
