package methodology

import (
	"slices"
	"strings"
	"unicode"
)

// Recommend suggests a method for a step that names none, from the words in its
// name and description. The name weighs more. It returns [None] if nothing fits.
func Recommend(name, description string) Type {
	best, highest := None, 0
	// On a tie the earlier one wins: "fix the failing test" is debugging.
	for _, candidate := range []struct {
		method Type
		cues   string
	}{
		{Debug, "bug debug fix crash fail flaky regression broken diagnose leak 修复 调试 排查"},
		{Review, "review audit inspect proofread 评审 审查"},
		{Brainstorm, "design explore option compare choose decide brainstorm architecture alternative 设计 方案 选型"},
		{ParallelAgents, "parallel independent concurrently 并行"},
		{TDD, "test tdd coverage implement parser algorithm function endpoint 测试 实现"},
		{PlanExecute, "plan migrate migration refactor upgrade rollout deploy 迁移 重构 计划"},
	} {
		cues := strings.Fields(candidate.cues)
		if score := 2*mentions(name, cues) + mentions(description, cues); score > highest {
			best, highest = candidate.method, score
		}
	}
	return best
}

// mentions counts the cues that occur in a text. It matches whole words, so that "fixture" does not count as
// "fix".
func mentions(text string, cues []string) int {
	text = strings.ToLower(text)
	words := strings.FieldsFunc(text, func(r rune) bool { return r < 'a' || r > 'z' })
	n := 0
	for _, cue := range cues {
		isCue := func(word string) bool {
			ending, ok := strings.CutPrefix(word, strings.TrimSuffix(cue, "e"))
			return ok && slices.Contains([]string{"", "e", "s", "es", "ed", "ing", "ging", "ning"}, ending)
		}
		unspaced := strings.ContainsFunc(cue, func(r rune) bool { return unicode.Is(unicode.Han, r) })
		if unspaced && strings.Contains(text, cue) || slices.ContainsFunc(words, isCue) {
			n++
		}
	}
	return n
}
