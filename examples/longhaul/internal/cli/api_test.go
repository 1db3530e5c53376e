package cli

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/api"
)

func commands(t *testing.T) []*kong.Node {
	parser, err := kong.New(&commandLine{}, kong.Name("longhaul"), kong.NoDefaultHelp())
	require.NoError(t, err)
	return append(parser.Model.Leaves(true), parser.Model.Node)
}

func TestCommandsAndFlagsAreThoseOnRecord(t *testing.T) {
	var features []string
	for _, c := range commands(t) {
		var required []string
		describe := func(name string, v *kong.Value) {
			feature := fmt.Sprintf("%s: %s (%s)", c.Name, name, v.Target.Kind())
			features = append(features, feature)
			for _, env := range v.Tag.Envs {
				features = append(features, feature+" from $"+env)
			}
			if v.Enum != "" {
				for _, value := range v.EnumSlice() {
					features = append(features, fmt.Sprintf("%s = %q", feature, value))
				}
			}
			if v.Required {
				required = append(required, name)
			}
		}
		for i, argument := range c.Positional {
			describe(fmt.Sprintf("argument %d", i+1), argument)
		}
		for _, flag := range c.Flags {
			describe("--"+flag.Name, flag.Value)
		}
		features = append(features, fmt.Sprintf("%s requires %q", c.Name, required))
	}
	api.Check(t, "testdata/commands.txt", features)
}

func TestTheManualHasEveryCommandAndFlag(t *testing.T) {
	content, err := os.ReadFile("../../../../docs/cli.md")
	require.NoError(t, err)
	for _, c := range commands(t) {
		assert.True(t, regexp.MustCompile("`"+c.Name+"[ `]").Match(content), c.Name)
		for _, flag := range c.Flags {
			assert.True(t, flag.Hidden || regexp.MustCompile("--"+flag.Name+"[ `=]").Match(content), "%s --%s", c.Name, flag.Name)
		}
	}
}

func TestEveryCommandHasAGroupAndAnExampleThatParses(t *testing.T) {
	var help strings.Builder
	require.Zero(t, Main([]string{"--help"}, nil, &help, &help))
	for _, c := range commands(t) {
		if c.Parent == nil {
			continue
		}
		assert.Contains(t, help.String(), "$ "+example(c)+"\n")
		line, _, _ := strings.Cut(regexp.MustCompile("'.*'").ReplaceAllString(example(c), "text"), " <")
		parser, err := kong.New(&commandLine{})
		require.NoError(t, err)
		parsed, err := parser.Parse(strings.Fields(line)[1:])
		require.NoError(t, err, line)
		assert.Equal(t, c.Name, parsed.Selected().Name)
	}
}
