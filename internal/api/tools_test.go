package api

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/bridge/bridgetest"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

func tools(t *testing.T, lean bool) []plugin.Tool {
	tasks, err := task.NewService(memstore.New(), &tasktest.Workspace{}, &tasktest.Runner{}, nil)
	require.NoError(t, err)
	agent, err := bridge.New(&bridgetest.Agent{}, nil)
	require.NoError(t, err)
	p, err := plugin.New(&plugin.Options{Tasks: tasks, Agents: map[string]*bridge.Bridge{"hermes": agent}, Lean: lean})
	require.NoError(t, err)
	all, err := p.Tools(plugin.MCP)
	require.NoError(t, err)
	return all
}

type schema struct {
	Type, Description string
	Enum, Required    []string
	Items             *schema
	Properties        properties
}

type argument struct {
	path     string
	required bool
	schema
}

// properties keeps the order of a JSON object.
type properties []argument

func (p *properties) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	_, err := decoder.Token()
	for err == nil && decoder.More() {
		key, _ := decoder.Token()
		*p = append(*p, argument{path: fmt.Sprint(key)})
		err = decoder.Decode(&(*p)[len(*p)-1].schema)
	}
	return err
}

func schemaOf(t *testing.T, tool plugin.Tool) (s schema) {
	require.NoError(t, json.Unmarshal(tool.Schema, &s))
	return s
}

// arguments yields every argument at any depth, parents first.
func (s schema) arguments(prefix string) iter.Seq[argument] {
	return func(yield func(argument) bool) {
		for _, a := range s.Properties {
			a.required, a.path = slices.Contains(s.Required, a.path), prefix+a.path
			inner := a.arguments(a.path + ".")
			if a.Items != nil {
				a.Type, inner = "list of "+a.Items.Type+"s", a.Items.arguments(a.path+"[].")
			}
			for _, a := range slices.AppendSeq([]argument{a}, inner) {
				if !yield(a) {
					return
				}
			}
		}
	}
}

func TestTools(t *testing.T) {
	var features []string
	for _, tool := range tools(t, false) {
		var required []string
		for a := range schemaOf(t, tool).arguments("") {
			features = append(features, fmt.Sprintf("%s: %s (%s)", tool.Name, a.path, a.Type))
			for _, value := range a.Enum {
				features = append(features, fmt.Sprintf("%s: %s = %s", tool.Name, a.path, value))
			}
			if a.required {
				required = append(required, a.path)
			}
		}
		// One more would break every caller, so it must change a line.
		features = append(features, fmt.Sprintf("%s requires %v", tool.Name, required))
	}
	for _, tool := range tools(t, true) {
		features = append(features, tool.Name+" is in the lean set")
	}
	Check(t, "tools.txt", features)
}

const (
	toolsPage = "../../docs/tools.md"
	generated = "<!-- The rest is made from the schemas by: go test ./internal/api -update -->\n"
)

func TestToolsPage(t *testing.T) {
	content, err := os.ReadFile(toolsPage)
	require.NoError(t, err)
	introduction, _, _ := strings.Cut(string(content), generated)
	page := bytes.NewBufferString(introduction + generated)
	all, lean := tools(t, false), tools(t, true)
	for _, tool := range all {
		fmt.Fprintf(page, "\n## %s\n\n%s", tool.Name, tool.Description)
		if slices.ContainsFunc(lean, func(l plugin.Tool) bool { return l.Name == tool.Name }) {
			page.WriteString(" *(lean)*")
		}
		page.WriteString("\n")
		writeArguments(page, schemaOf(t, tool), tool.Name == all[0].Name)
	}
	if *Update {
		require.NoError(t, os.WriteFile(toolsPage, page.Bytes(), 0o644))
		return
	}
	assert.Empty(t, cmp.Diff(string(content), page.String()), "run this test with -update")
}

// writeArguments spells out the phases only for the first tool, and leaves the
// optional task id to the introduction.
func writeArguments(page *bytes.Buffer, s schema, first bool) {
	header := "\n| Argument | Takes | |\n|---|---|---|\n"
	for a := range s.arguments("") {
		if a.path == "sag_task_id" && !a.required || strings.HasPrefix(a.path, "phases[]") && !first {
			continue
		}
		if a.Enum != nil {
			a.Type = "`" + strings.Join(a.Enum, "`, `") + "`"
		}
		if a.required {
			a.Type += ", required"
		}
		fmt.Fprintf(page, "%s| `%s` | %s | %s |\n", header, a.path, a.Type, a.Description)
		header = ""
	}
}
