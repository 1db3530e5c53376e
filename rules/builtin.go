package rules

// Builtin returns the twelve rules that a pool starts with.
func Builtin() []Rule {
	return []Rule{
		{"rule-1", "Before you edit, say what you are assuming. When unsure, ask or offer options.", Thinking, true},
		{"rule-2", "Write the least code that does the job: nothing speculative, nothing unrequested.", Thinking, true},
		{"rule-3", "Change only what must change, in the style of the code around it.", Process, true},
		{"rule-4", "Decide how success will be checked, then iterate towards it instead of following a rigid script.", Process, true},
		{"rule-5", "Use a model for judgement. Use plain code for routing, retries and anything deterministic.", Quality, true},
		{"rule-6", "Context is scarce: keep checkpoints short and reads targeted, but never skip reading or checks that you need.", Quality, true},
		{"rule-7", "When two patterns clash, choose one, say why, and flag the other.", Thinking, true},
		{"rule-8", "Look at the exports, callers and shared helpers before you add code.", Process, true},
		{"rule-9", "A test says why the behaviour matters, and fails when the logic changes.", Quality, true},
		{"rule-10", "After each step note what is done, checked and left. When lost, stop and restate where you are.", Process, true},
		{"rule-11", "The codebase's conventions beat your taste. If you disagree, say so openly.", Style, true},
		{"rule-12", "Never report a skipped check as passed. Show what you are unsure of.", Quality, true},
	}
}
