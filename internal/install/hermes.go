package install

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/internal/hermeshome"
)

//go:embed hermes_plugin.py
var hermesPlugin []byte

func (s *Steps) hermes(t Target) {
	root := hermeshome.Root()
	homes, enable := []string{root}, []string{"  hermes -p default plugins enable longhaul"}
	profiles, _ := os.ReadDir(filepath.Join(root, "profiles")) // there may be none
	for _, p := range profiles {
		if !p.Type().IsRegular() && hermeshome.ValidProfile(p.Name()) {
			homes, enable = append(homes, filepath.Join(root, "profiles", p.Name())), append(enable, "  hermes -p "+p.Name()+" plugins enable longhaul")
		}
	}
	var names []string
	for _, tool := range t.Tools {
		names = append(names, tool.Name)
	}
	manifest := fmt.Sprintf("name: longhaul\nversion: \"1\"\ndescription: Long tasks in git, with checks and gates.\nprovides_tools: %s\nprovides_hooks: [pre_llm_call, post_tool_call]\n", literal(names))
	config := literal(struct {
		Bin   string        `json:"bin"`
		Root  string        `json:"root"`
		Tools []plugin.Tool `json:"tools"`
	}{t.Bin, t.Root, t.Tools})
	for _, home := range homes {
		dir := filepath.Join(home, "plugins", "longhaul")
		s.own(t, filepath.Join(dir, "plugin.yaml"), []byte(manifest))
		s.own(t, filepath.Join(dir, "longhaul.json"), []byte(config+"\n"))
		s.own(t, filepath.Join(dir, "__init__.py"), hermesPlugin)
		if sagTaskEnabled(home) {
			s.Warnings = append(s.Warnings, "SagTask is enabled in "+home+", and its tools have the same names; disable it with hermes plugins disable sagtask")
		}
	}
	s.Advice = "All profiles share the pool " + t.Root + ". Enable the plugin in each that should use it:\n" + strings.Join(enable, "\n") + `
Hermes hides a plugin's tools behind its tool search. To list them directly, put this in that profile's config.yaml:
  tools:
    tool_search:
      enabled: "off"
`
}

func sagTaskEnabled(home string) bool {
	var config struct{ Plugins struct{ Enabled []string } }
	data, _ := os.ReadFile(filepath.Join(home, "config.yaml")) // without it, nothing is enabled
	_ = yaml.Unmarshal(data, &config)
	return slices.ContainsFunc(config.Plugins.Enabled, func(name string) bool { return strings.EqualFold(name, "sagtask") })
}
