package install

import (
	_ "embed"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/internal/system/hermeshome"
)

//go:embed hermes_plugin.py
var hermesPlugin []byte

func (s *Steps) hermes(t Target) {
	root := hermeshome.Root()
	homes := map[string]string{"default": root}
	profiles, _ := os.ReadDir(filepath.Join(root, "profiles")) // there may be none
	for _, p := range profiles {
		info, err := os.Stat(filepath.Join(root, "profiles", p.Name()))
		if err == nil && info.IsDir() && hermeshome.ValidProfile(p.Name()) && p.Name() != "default" {
			homes[p.Name()] = filepath.Join(root, "profiles", p.Name())
		}
	}
	var names []string
	for _, tool := range t.Tools {
		names = append(names, tool.Name)
	}
	manifest := fmt.Sprintf("name: longhaul\nversion: \"1\"\ndescription: Long tasks in git, with checks and gates.\n"+
		"provides_tools: %s\nprovides_hooks: [pre_llm_call, pre_tool_call, post_tool_call]\n", literal(names))
	config := literal(struct {
		Bin   string        `json:"bin"`
		Root  string        `json:"root"`
		Flags []string      `json:"flags,omitempty"`
		Tools []plugin.Tool `json:"tools"`
	}{t.Bin, t.Root, t.Flags, t.Tools})
	var enable []string
	for _, profile := range slices.Sorted(maps.Keys(homes)) {
		home := homes[profile]
		enable = append(enable, "  hermes -p "+profile+" plugins enable longhaul")
		dir := filepath.Join(home, "plugins", "longhaul")
		s.own(t, filepath.Join(dir, "longhaul.json"), []byte(config+"\n"))
		s.own(t, filepath.Join(dir, "__init__.py"), hermesPlugin)
		s.own(t, filepath.Join(dir, "plugin.yaml"), []byte(manifest))
		if t.Remove {
			s.removePluginDir(dir)
		}
		if sagTaskEnabled(home) {
			s.Warnings = append(s.Warnings,
				"SagTask is enabled too, and its tools have the same names; disable it with hermes -p "+profile+" plugins disable sagtask")
		}
	}
	s.Advice = "All profiles share the pool " + t.Root + ". Enable the plugin in each that should use it:\n" + strings.Join(enable, "\n") + `
Hermes hides a plugin's tools behind its tool search. To list them directly, put this in that profile's config.yaml:
  tools:
    tool_search:
      enabled: "off"
`
	if t.Unattended {
		s.Advice += "Unattended: Hermes asks nobody before it calls a plugin's tool, so there is nothing to grant, and it has no stop hook.\n"
	}
}

// removePluginDir removes the plugin's directory together with Python's cache, unless the user keeps other files there.
func (s *Steps) removePluginDir(dir string) {
	entries, err := os.ReadDir(dir)
	if err != nil || slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		return !slices.Contains([]string{"longhaul.json", "__init__.py", "plugin.yaml", "__pycache__"}, e.Name())
	}) {
		return
	}
	cache := filepath.Join(dir, "__pycache__")
	if cached, err := os.ReadDir(cache); err == nil {
		for _, file := range cached {
			s.Changes = append(s.Changes, Change{Path: filepath.Join(cache, file.Name())})
		}
		s.Changes = append(s.Changes, Change{Path: cache})
	}
	s.Changes = append(s.Changes, Change{Path: dir})
}

func sagTaskEnabled(home string) bool {
	var config struct{ Plugins struct{ Enabled []string } }
	data, _ := os.ReadFile(filepath.Join(home, "config.yaml")) // without it, nothing is enabled
	_ = yaml.Unmarshal(data, &config)
	return slices.ContainsFunc(config.Plugins.Enabled, func(name string) bool { return strings.EqualFold(name, "sagtask") })
}
