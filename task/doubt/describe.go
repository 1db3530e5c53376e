package doubt

import "slices"

// Sentences returns what the tests and the reviewer showed, in words for a person. It leaves out Account and Findings,
// which are the words of a model.
func (a Assessment) Sentences() []string {
	all := []string{oldTestsWords[a.OldTests], gradeWords[a.NewTests], verdictWords[a.Verdict], confirmationWords[a.ConfirmedBy]}
	return slices.DeleteFunc(all, func(sentence string) bool { return sentence == "" })
}

var (
	oldTestsWords = map[OldTests]string{
		OldTestsUntouched: "Old tests untouched: no test file was added, changed or removed.",
		OldTestsHold:      "Old tests hold: the checks also pass with the tests that the task began with.",
		OldTestsBroken:    "Old tests fail: the checks do not pass with the tests that the task began with.",
		OldTestsNotTried:  "Old tests not tried: no command could judge them.",
	}
	gradeWords = map[Grade]string{
		Bite:       "New tests bite: they fail on the old code.",
		DoNotBuild: "New tests do not build on the old code.",
		DoNotBite:  "New tests do not bite: they also pass on the old code.",
		NoNewTests: "New tests: none.",
	}
	verdictWords = map[Verdict]string{
		Pass:    "Review: a fresh reviewer's verdict is pass.",
		Changes: "Review: a fresh reviewer asks for changes.",
	}
	confirmationWords = map[Confirmation]string{
		ByCheck:  "Confirmed by a check that failed before the work and passes now.",
		ByPerson: "Confirmed by a person.",
		ByReview: "Confirmed by the review.",
	}
)
