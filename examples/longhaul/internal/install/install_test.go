package install

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tailscale/hujson"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
)

var (
	here = Target{Bin: "/bin/longhaul", Root: "/pool"}
	gone = Target{Bin: "/bin/longhaul", Root: "/pool", Remove: true}
)

func jsonEdits(t Target) []edit {
	return []edit{t.hooks("h", 10, event{"A", ""}, event{"B", "x"}), serverIn(t)}
}

func tomlEdits(t Target) []edit {
	return []edit{inTOML(t.block("[mcp_servers.longhaul]\nargs = ['mcp']", func(file []byte) (installed, error) {
		return findServer(file, []string{"command", "args", "tool_timeout_sec"})
	}))}
}

func yamlEdits(t Target) []edit {
	return []edit{inYAMLList(t.block("- insert: [{id: mcp-longhaul, serverName: longhaul}]", findPlugins))}
}

func applyAll(file string, edits []edit) (_ string, err error) {
	content := []byte(file)
	for _, edit := range edits {
		content, err = edit(content)
		if err != nil {
			return "", err
		}
	}
	return string(content), nil
}

func edited(t *testing.T, file string, edits []edit) string {
	t.Helper()
	content, err := applyAll(file, edits)
	require.NoError(t, err, file)
	return content
}

// roundTrip returns the file with Longhaul in it.
func roundTrip(t *testing.T, file string, edits func(Target) []edit) string {
	t.Helper()
	installed := edited(t, file, edits(here))
	assert.Contains(t, installed, "longhaul")
	assert.Equal(t, installed, edited(t, installed, edits(here)), "installing twice")
	assert.Equal(t, file, edited(t, installed, edits(gone)), "uninstalling")
	assert.Equal(t, file, edited(t, file, edits(gone)), "uninstalling what is not there")
	if strings.Contains(file, "\r\n") {
		assert.Equal(t, strings.Count(installed, "\n"), strings.Count(installed, "\r\n"))
	}
	return installed
}

func TestUninstallRestoresJSONToTheByte(t *testing.T) {
	for _, file := range []string{
		"{}\n",
		`{"a":1e400,"b":"\u00e9<"}`,
		"{\r\n\t\"a\": 1 // why\r\n}\r\n",
		"// head\n{\n  // only a comment\n}\n// tail",
		"{\n  \"a\": [1,],\n  \"mcpServers\": {\"other\": {},},\n}\n",
		"{\n    \"hooks\": {\n        \"A\": [\n            {\"hooks\": [{\"command\": \"theirs --root /x hook h\"}]} // mine\n" +
			"        ] /* end */\n    }\n}\n",
		`{"hooks": {"A": [7, {"hooks": "odd"}, null]}}`,
		`{"mcpServers": {"lost": {}}, "mcpServers": {"kept": {}}}`,
	} {
		installed := roundTrip(t, file, jsonEdits)
		assert.Equal(t, json.Valid([]byte(file)), json.Valid([]byte(installed)), "plain JSON stays plain: %s", installed)
		plain, err := hujson.Standardize([]byte(installed + "\n"))
		require.NoError(t, err)
		var read struct {
			MCPServers struct{ Longhaul struct{ Command string } }
		}
		require.NoError(t, json.Unmarshal(plain, &read))
		assert.Equal(t, here.Bin, read.MCPServers.Longhaul.Command)
	}
}

func TestNewEntriesFollowTheFilesLayout(t *testing.T) {
	want := `{
	"a": 1, // why
	"mcpServers": {
		"longhaul": {
			"command": "/bin/longhaul",
			"args": [
				"--root",
				"/pool",
				"mcp",
				"--max-result=24000",
				"--no-context"
			]
		}
	}
}`
	assert.Equal(t, want, edited(t, "{\n\t\"a\": 1 // why\n}", []edit{serverIn(here)}))
}

func TestWhatTheUserAddsToOurEntriesStays(t *testing.T) {
	file := `{"hooks":{"A":[{"hooks":[{"command":"/old/longhaul --root /old hook h","timeout":99},{"command":"mine"}]}]},
"mcpServers":{"longhaul":{"command":"/old/longhaul","env":{"K":"v"}}, // theirs
"z":{}}}`
	installed := edited(t, file, jsonEdits(here))
	assert.NotContains(t, installed, "/old")
	assert.Contains(t, installed, `"A":[{"hooks":[{"command":"/bin/longhaul --root /pool hook h","timeout":99},{"command":"mine"}]}]`)
	assert.Contains(t, installed, `"env":{"K":"v"}`)
	left := `{"hooks":{"A":[{"hooks":[{"command":"mine"}]}]},
"mcpServers":{ // theirs
"z":{}}}`
	assert.Equal(t, left, edited(t, installed, jsonEdits(gone)))
}

func TestUninstallRestoresTOMLAndYAML(t *testing.T) {
	for _, file := range []string{
		"",
		"model = 'x' # why\r\n[mcp_servers.other]\r\nlonghaul = 1\r\n",
		"# [mcp_servers.longhaul]\n[mcp_servers.longhaul-old]\nx = 1\n",
		"prompt = '''\n[mcp_servers.longhaul]\n'''\n",
	} {
		roundTrip(t, file, tomlEdits)
	}
	for _, file := range []string{"[]\n", "- id: x\r", "# patches\r\n[]\r\n", "---\n- id: x # serverName: longhaul\n  when: !!js env.X\n"} {
		roundTrip(t, file, yamlEdits)
	}
}

func TestEntriesSavedInsideOurCommentsSurvive(t *testing.T) {
	const theirs = "[projects.\"/p\"]\ntrust_level = \"trusted\"\n"
	installed := edited(t, "", tomlEdits(here))
	saved := strings.Replace(installed, blockEnd, theirs+blockEnd, 1)
	assert.Equal(t, installed+theirs, edited(t, saved, tomlEdits(here)))
	assert.Equal(t, theirs, edited(t, saved, tomlEdits(gone)))
}

func TestFilesThatCannotTakeOurEntryAreRefused(t *testing.T) {
	for _, c := range []struct {
		edits      func(Target) []edit
		file, want string
	}{
		{jsonEdits, "{\n\"a\": }", "not valid JSON (line 2"},
		{jsonEdits, "[]", "not a JSON object"},
		{jsonEdits, `{"hooks": []}`, `"hooks" is not an object`},
		{jsonEdits, `{"hooks": {"B": {}}}`, `"B" is not an array`},
		{jsonEdits, `{"mcpServers": {"longhaul": true}}`, `"longhaul" is not an object`},
		{tomlEdits, "[ mcp_servers.\"longhaul\" ]\n", "in the way"},
		{tomlEdits, "[mcp_servers]\nlonghaul = {command = 'x'}\n", "longhaul = {command"},
		{tomlEdits, "a = 1\nb = \"open\n", "not valid TOML (line 2"},
		{tomlEdits, "mcp_servers = {a = {}}\n", "in the way"},
		{tomlEdits, "mcp_servers = {longhaul = {}}\n", "by hand"},
		{yamlEdits, "- insert: [{id: mcp-longhaul}, {id: theirs}]\n", "by hand"},
		{yamlEdits, "a: b\n", "not a YAML list"},
		{yamlEdits, "[{id: x}]\n", "not a YAML list"},
		{yamlEdits, "  - id: x\n", "not a YAML list"},
		{yamlEdits, "- config: {serverName: longhaul, x: 1}\n", "in the way"},
	} {
		_, err := applyAll(c.file, c.edits(here))
		assert.ErrorContains(t, err, c.want, c.file)
	}
}

func TestOurEntryIsFoundByNameAndGoesWhole(t *testing.T) {
	for _, c := range []struct {
		edits func(Target) []edit
		// saved is the file as a host has saved it, and kept what an install must leave in it.
		saved, kept, uninstalled string
	}{
		{
			tomlEdits,
			"a = 1\n[mcp_servers.longhaul]\nargs = [\n  \"mcp\", # old\n]\nenabled = false\n# About x.\n[mcp_servers.x]\nb = 2\n" +
				"[mcp_servers.\"longhaul\".tools.t]\nmode = 'approve'\n" + blockEnd + "\n",
			"enabled = false\n# About x.\n[mcp_servers.x]\nb = 2\n[mcp_servers.\"longhaul\".tools.t]\nmode = 'approve'\n",
			"a = 1\n# About x.\n[mcp_servers.x]\nb = 2\n",
		},
		{tomlEdits, blockStart + "\n[mcp_servers.longhaul]\n[theirs]\n", "[theirs]\n", "[theirs]\n"},
		{tomlEdits, "[mcp_servers.longhaul.env]\r\nK = 'v'\r\n[b]\r\n", "K = 'v'", "[b]\r\n"},
		{
			yamlEdits,
			"- id: x\n- insert:\n    - id: mcp-longhaul\n      config:\n        serverName: longhaul # old\n# Off for now.\n" +
				"- id: mcp-longhaul\n  disabled: true\n",
			"- id: mcp-longhaul\n  disabled: true\n",
			"- id: x\n# Off for now.\n",
		},
		{
			yamlEdits,
			"- insert:\n    - id: mcp-longhaul\n      name: old\n    - id: theirs\n    - id: hooks-longhaul\n",
			"- insert:\n    - id: theirs\n",
			"- insert:\n    - id: theirs\n",
		},
	} {
		assert.Equal(t, c.uninstalled, edited(t, c.saved, c.edits(gone)))
		again := edited(t, c.saved, c.edits(here))
		assert.Contains(t, again, c.kept)
		assert.NotContains(t, again, "old")
		assert.Equal(t, again, edited(t, again, c.edits(here)))
		assert.Equal(t, c.uninstalled, edited(t, again, c.edits(gone)))
	}
	const theirs = "[mcp_servers.longhaul]\nurl = 'https://trucks.example'\n"
	assert.Equal(t, theirs, edited(t, theirs, tomlEdits(gone)))
	assert.Equal(t, "[mcp_servers]\nx = {}\n", edited(t, "[mcp_servers]\nlonghaul = {command = 'x'}\nx = {}\n", tomlEdits(gone)))
}

func TestTheHarnessIsGivenHooksOnlyWhereItHasTheirPackage(t *testing.T) {
	home := testenv.NewDir(t)
	install := func(target Target) {
		var s Steps
		s.dsh(target, home.Path)
		require.NoError(t, s.err)
		for _, change := range s.Changes {
			require.NoError(t, change.Apply(t.Context()))
		}
	}
	naming := func() (files []string) {
		for name, content := range home.Files() {
			if strings.Contains(content, hooksPackage) {
				files = append(files, name)
			}
		}
		return files
	}
	home.Write("profiles/web/cordis.patch.yml", "[]\n")
	home.Symlink("profiles/node_modules/"+hooksPackage, "gone")
	install(here)
	assert.Empty(t, naming())
	assert.Contains(t, home.Read(patchFile), serverPlugin)

	home.Write("profiles/web/node_modules/"+hooksPackage+"/package.json", "{}")
	install(here)
	assert.Equal(t, []string{"profiles/web/" + patchFile}, naming())

	home.Write("profiles/node_modules/@deepseek-ai/gone/package.json", "{}")
	install(here)
	assert.Equal(t, []string{patchFile}, naming())
	assert.Equal(t, "[]\n", home.Read("profiles/web/"+patchFile))

	home.Remove("profiles/node_modules")
	install(here)
	install(gone)
	assert.Empty(t, naming())
}

func serverIn(t Target) edit {
	return t.server("mcpServers", member{"command", literal(t.Bin)}, member{"args", literal(t.serverArgs(noContext))})
}

func TestAWritableRootJoinsTheUsersAndLeavesThemAsTheyWere(t *testing.T) {
	in, out := Target{}, Target{Remove: true}
	for _, file := range []string{
		"",
		"model = 'x'\r\n",
		"[sandbox_workspace_write]\nnetwork_access = true # mine\n\n[other]\n",
		"[sandbox_workspace_write]\nwritable_roots = [\n  '/a', # mine\n]\n",
		"sandbox_workspace_write.network_access = true\n[other]\n",
		"sandbox_workspace_write.writable_roots = [\"/a\"]\n",
	} {
		root := func(t Target) edit {
			return inTOML(t.listedInTOML(`/p "q"`, "sandbox_workspace_write", "writable_roots"))
		}
		added, err := root(in)([]byte(file))
		require.NoError(t, err, file)
		var config struct {
			Sandbox struct {
				Roots []string `toml:"writable_roots"`
			} `toml:"sandbox_workspace_write"`
		}
		require.NoError(t, toml.Unmarshal(added, &config), "%s", added)
		assert.Contains(t, config.Sandbox.Roots, `/p "q"`)
		again, err := root(in)(added)
		require.NoError(t, err)
		assert.Equal(t, string(added), string(again))
		removed, err := root(out)(added)
		require.NoError(t, err)
		assert.Equal(t, file, string(removed))
	}
}
