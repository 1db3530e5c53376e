package rules_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul/longhaul/rules"
)

func Example() {
	inForce := rules.Merge(rules.Builtin(), []rules.Override{
		{ID: "rule-4", Enabled: new(false)},
		{ID: "cents", Content: "Keep money in integer cents."},
	})
	for _, r := range rules.Select(inForce, rules.Situation{Method: "debug"}) {
		fmt.Println(r.ID, r.Content)
	}
	// Output:
	// rule-12 Never report a skipped check as passed. Show what you are unsure of.
	// cents Keep money in integer cents.
}

func TestBuiltinsHaveTheirFixedIDsAndCategories(t *testing.T) {
	byCategory := map[rules.Category][]int{}
	for i, r := range rules.Builtin() {
		assert.Equal(t, fmt.Sprint("rule-", i+1), r.ID)
		assert.LessOrEqual(t, len(r.Content), 140)
		byCategory[r.Category] = append(byCategory[r.Category], i+1)
	}
	assert.Equal(t, map[rules.Category][]int{
		rules.Thinking: {1, 2, 7}, rules.Process: {3, 4, 8, 10}, rules.Quality: {5, 6, 9, 12}, rules.Style: {11},
	}, byCategory)
}

func TestSelect(t *testing.T) {
	all := rules.Merge(rules.Builtin(), []rules.Override{{ID: "rule-13", Content: "custom"}})
	for situation, want := range map[rules.Situation]string{
		{Method: "tdd"}: "9", {Method: "brainstorm"}: "1 7", {Method: "debug"}: "4 12", {Method: "plan-execute"}: "4 10",
		{Method: "review"}: "3 11", {Method: "parallel-agents"}: "5 10", {Method: "none"}: "1 2 12",
		{Method: "tdd", GatePending: true}: "3 9 10", {GatePending: true}: "3 10",
	} {
		var got []string
		for _, r := range rules.Select(all, situation) {
			got = append(got, strings.TrimPrefix(r.ID, "rule-"))
		}
		assert.Equal(t, want+" 13", strings.Join(got, " "), situation)
	}
}
