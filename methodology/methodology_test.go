package methodology_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/methodology"
)

// A new hypothesis is the way back from a fix that was wrong.
func Example() {
	var debug methodology.DebugState
	debug, _ = debug.Suppose("floats lose precision")
	debug, _ = debug.Fixed("use cents")
	debug, _ = debug.Suppose("each row is truncated")
	fmt.Println(debug.Phase(), debug.Rejected)
	// Output: diagnose [floats lose precision]
}

func TestRecommend(t *testing.T) {
	for name, want := range map[string]methodology.Type{
		"Fix the failing test":     methodology.Debug,
		"修复登录":                     methodology.Debug,
		"Comparing two layouts":    methodology.Brainstorm,
		"Implement the parser":     methodology.TDD,
		"Migrate the old accounts": methodology.PlanExecute,
		"Security review":          methodology.Review,
		"Add a fixture prefix":     methodology.None,
	} {
		assert.Equal(t, want, methodology.Recommend(name, ""), name)
	}
	assert.Equal(t, methodology.Review, methodology.Recommend("Review", "the fix"), "the name weighs more")
}

func TestNewOptionsMakeAChoiceLapse(t *testing.T) {
	m := methodology.Method{Config: methodology.Config{MinOptions: 2}}
	options := []methodology.Option{{Title: "a"}, {Title: "b"}}
	state, err := methodology.BrainstormState{}.Offer(options, m)
	require.NoError(t, err)
	state, err = state.Choose(methodology.Choice{Number: 2})
	require.NoError(t, err)

	state, err = state.Offer(options, m)
	require.NoError(t, err)
	assert.Equal(t, methodology.Select, state.Phase(), "the same options again are a retry")
	_, err = state.Offer([]methodology.Option{{Title: "a"}, {Title: "a"}}, m)
	require.ErrorContains(t, err, "repeats")
	state, err = state.Offer([]methodology.Option{{Title: "a"}, {Title: "c"}}, m)
	require.NoError(t, err)
	assert.Equal(t, methodology.Explore, state.Phase())
}

func TestEveryMethodHasATemplateOfEachSize(t *testing.T) {
	for _, kind := range methodology.Types() {
		for i, g := range methodology.Granularities() {
			parts, err := methodology.Method{Type: kind}.Template(g)
			require.NoError(t, err)
			assert.Len(t, parts, 4-i)
		}
	}
}
