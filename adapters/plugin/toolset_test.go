package plugin_test

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

func definitions(t *testing.T, opts plugin.Options, dialect plugin.Dialect) ([]plugin.Tool, []byte) {
	tools, err := newFixture(t, opts).Tools(dialect)
	require.NoError(t, err)
	encoded, err := json.Marshal(tools)
	require.NoError(t, err)
	return tools, encoded
}

// withAgent offers every kind of tool. The bridge is never called.
func withAgent() plugin.Options {
	return plugin.Options{Agents: map[string]*bridge.Bridge{"hermes": {}}}
}

func TestAllTaskToolsFitTheirByteBudget(t *testing.T) {
	tools, encoded := definitions(t, plugin.Options{}, plugin.Anthropic)
	assert.Len(t, tools, 24)
	t.Logf("%d bytes", len(encoded))
	assert.LessOrEqual(t, len(encoded), 12_000)
}

// A host that defers tools shows only 60 characters of the first sentence.
func TestDescriptionsOpenWithAShortSentence(t *testing.T) {
	tools, _ := definitions(t, withAgent(), plugin.MCP)
	seen := map[string]bool{}
	for _, tool := range tools {
		first := regexp.MustCompile(`^.*?\.( |$)`).FindString(tool.Description)
		assert.NotEmpty(t, first, tool.Name)
		assert.LessOrEqual(t, len(strings.TrimSpace(first)), 60, first)
		assert.False(t, seen[first], "two tools say %q", first)
		seen[first] = true
	}
}

// walk visits each schema with the number of objects that enclose it.
func walk(at string, s *jsonschema.Schema, depth int, visit func(at string, s *jsonschema.Schema, depth int)) {
	visit(at, s, depth)
	if s.Items != nil {
		walk(at+"[]", s.Items, depth, visit)
	}
	for name, child := range s.Properties {
		walk(at+"."+name, child, depth+1, visit)
	}
}

func keysOf(t *testing.T, object []byte) []string {
	var members map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(object, &members))
	return slices.Sorted(maps.Keys(members))
}

// Where a provider has raised a limit, this keeps to the older and lower one.
func TestDialectsKeepToTheirProvidersLimits(t *testing.T) {
	for dialect, limits := range map[plugin.Dialect]struct {
		name string
		keys []string
	}{
		plugin.MCP:             {`^[A-Za-z0-9_.-]{1,128}$`, []string{"annotations", "description", "inputSchema", "name"}},
		plugin.Anthropic:       {`^[A-Za-z0-9_-]{1,64}$`, []string{"description", "input_schema", "name"}},
		plugin.OpenAI:          {`^[A-Za-z0-9_-]{1,64}$`, []string{"function", "type"}},
		plugin.OpenAIResponses: {`^[A-Za-z0-9_-]{1,64}$`, []string{"description", "name", "parameters", "strict", "type"}},
		plugin.Gemini:          {`^[A-Za-z_][A-Za-z0-9_.-]{0,63}$`, []string{"description", "name", "parameters"}},
	} {
		t.Run(string(dialect), func(t *testing.T) {
			tools, _ := definitions(t, withAgent(), dialect)
			require.Len(t, tools, 25)
			for _, tool := range tools {
				encoded, err := json.Marshal(tool)
				require.NoError(t, err)
				assert.Equal(t, limits.keys, keysOf(t, encoded))
				assert.Regexp(t, limits.name, tool.Name)
				assert.LessOrEqual(t, len(tool.Description), 1024, tool.Name)
				lintSchema(t, tool, dialect == plugin.OpenAI || dialect == plugin.OpenAIResponses)
			}
		})
	}
}

// lintSchema holds a schema to OpenAI's strict mode, or else to the part of
// OpenAPI that Gemini takes, which is within what MCP and Anthropic take.
func lintSchema(t *testing.T, tool plugin.Tool, strict bool) {
	var root jsonschema.Schema
	require.NoError(t, json.Unmarshal(tool.Schema, &root))
	assert.Equal(t, "object", root.Type, tool.Name)
	keywords := []string{"type", "description", "enum", "items", "properties", "required"}
	if strict {
		keywords = append(keywords, "additionalProperties")
	}
	var properties, enumValues int
	walk(tool.Name, &root, 0, func(at string, s *jsonschema.Schema, depth int) {
		encoded, err := json.Marshal(s)
		require.NoError(t, err)
		assert.Subset(t, keywords, keysOf(t, encoded), at)
		properties, enumValues = properties+len(s.Properties), enumValues+len(s.Enum)
		kind, values := s.Type, s.Enum
		if strict && s.Types != nil {
			kind = s.Types[0]
			assert.Equal(t, []string{kind, "null"}, s.Types, at)
			if values != nil {
				assert.Nil(t, values[len(values)-1], "%s: a nullable enum lists null", at)
				values = values[:len(values)-1]
			}
		}
		assert.Contains(t, []string{"object", "array", "string", "integer", "number", "boolean"}, kind, at)
		assert.Equal(t, kind == "array", s.Items != nil, at)
		assert.Equal(t, kind == "object", len(s.Properties) > 0, at)
		for _, value := range values {
			assert.Equal(t, "string", kind, at)
			assert.IsType(t, "", value, at)
			assert.NotEmpty(t, value, at)
		}
		names := slices.Collect(maps.Keys(s.Properties))
		assert.Subset(t, names, s.Required, at)
		for _, name := range names {
			assert.Regexp(t, `^[A-Za-z_][A-Za-z0-9_]{0,63}$`, name, at)
		}
		if strict && kind == "object" {
			assert.ElementsMatch(t, names, s.Required, at)
			assert.Equal(t, &jsonschema.Schema{Not: &jsonschema.Schema{}}, s.AdditionalProperties, at)
			assert.Less(t, depth, 5, at)
		}
	})
	assert.LessOrEqual(t, properties, 100, tool.Name)
	assert.LessOrEqual(t, enumValues, 500, tool.Name)
	assert.LessOrEqual(t, len(tool.Schema), 15_000, tool.Name)
}

func TestWholeTaskThroughTheLeanSet(t *testing.T) {
	f := newFixture(t, plugin.Options{Lean: true, Relay: true})
	tools, err := f.Tools(plugin.MCP)
	require.NoError(t, err)
	var offered []string
	for _, tool := range tools {
		offered = append(offered, strings.TrimPrefix(tool.Name, "sag_task_"))
	}
	require.ElementsMatch(t, []string{"create", "status", "resume", "verify", "advance", "approve", "ask", "amend"}, offered)

	var told strings.Builder
	expect := func(tool, arguments, want string) {
		t.Helper()
		result := f.call(tool, arguments)
		require.Contains(t, result, want)
		block, err := f.Context(t.Context(), plugin.Turn{})
		require.NoError(t, err)
		told.WriteString(result + block)
	}
	const first = `{"id":"a","name":"Fix the bug","methodology":{"type":"tdd"},"verification":{"commands":["test"]},"gate":{"id":"g","question":"Ship it?"}}`
	f.runner.On("test", tasktest.Reply{ExitCode: 1}, tasktest.Reply{})
	expect("create", `{"sag_task_id":"t","name":"T","phases":[{"id":"p","name":"P","steps":[`+first+`]}]}`, `"ok":true`)
	expect("amend", `{"phases":[{"id":"p","name":"P","steps":[`+first+`,{"id":"b","name":"Design the API"}]}]}`, `"applied":false`)
	expect("approve", `{"gate_id":"amend:1","decision":"Approve"}`, `"ok":true`) // since it puts work behind the final gate
	expect("advance", `{}`, `"next":"sag_task_verify"`)
	f.repo.Write("f_test.go", "test\n")
	expect("verify", `{}`, `"passed":false`)
	_, err = f.tasks.Pause(t.Context(), task.PauseRequest{})
	require.NoError(t, err)
	expect("resume", `{"sag_task_id":"t"}`, `"status":"active"`)
	f.repo.Write("f.go", "code\n")
	expect("verify", `{}`, `"passed":true`)
	expect("advance", `{}`, `"next":"sag_task_approve"`)
	expect("approve", `{"gate_id":"g","decision":"Approve"}`, `"current_step":"b"`)
	expect("status", `{}`, `"blockers":[]`)
	expect("advance", `{}`, `"status":"completed"`)

	assert.Equal(t, "code\n", f.repo.Committed()["f.go"])
	for _, match := range regexp.MustCompile(`sag_task_(\w+)`).FindAllStringSubmatch(told.String(), -1) {
		assert.Contains(t, append(offered, "id"), match[1], "the model is sent to an absent tool")
	}
	assert.NotContains(t, told.String(), "brainstorm", "a method that would be refused")
}

func TestLeanSetRefusesMethodsThatNeedAbsentTools(t *testing.T) {
	withMethod := func(kind, name string) string {
		return `{"sag_task_id":"t","name":"T","phases":[{"id":"p","name":"P","steps":[{"id":"a","name":"` + name + `","methodology":{"type":"` + kind + `"}}]}]}`
	}
	for _, kind := range []string{"brainstorm", "debug", "plan-execute", "parallel-agents", "review"} {
		f := newFixture(t, plugin.Options{Lean: true})
		assert.Contains(t, f.call("create", withMethod(kind, "A")), `"code":"unsupported"`, kind)
		require.Contains(t, f.call("create", withMethod("none", "A")), `"ok":true`)
		assert.Contains(t, f.call("amend", withMethod(kind, "A")), `"code":"unsupported"`, kind)
	}

	full := newFixture(t, plugin.Options{})
	require.Contains(t, full.call("create", withMethod("debug", "A")), `"ok":true`)
	lean, err := plugin.New(&plugin.Options{Tasks: full.tasks, Lean: true})
	require.NoError(t, err)
	kept := lean.Call(t.Context(), "sag_task_amend", json.RawMessage(withMethod("debug", "Renamed")), nil)
	assert.True(t, kept.OK, "a step may keep a method from another host: %s", kept)
}
