package evidence_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/task/doubt"
	"github.com/longhaul/longhaul/task/evidence"
)

func fullRecord(text string) evidence.Record {
	short := text[:min(len(text), 400)]
	return evidence.Record{
		Task: "t", Step: "p/a", Visit: 2, Kind: evidence.LastStep, Fingerprint: "f00", Base: "ba5e", Outcome: "proven", ShortDigest: "d1",
		Checks: []evidence.Check{{Dir: "svc", Setup: []string{text}, Commands: []string{"a", text}, Timeout: time.Minute},
			{Commands: []string{"b"}, Advisory: true}},
		Protect: []string{text}, FailedRuns: 9, Doubts: "1 of 10", By: "tester via cli",
		Decisions: []evidence.Decision{{Request: "protect:1", Verdict: "Request Changes", By: "tester via cli"}},
		Allowed:   []evidence.File{{Path: text, ID: "100644:ab"}, {Path: "gone"}},
		Change:    &evidence.Change{Whole: 1 << 63, Own: 7, From: "ba5e", FirstStep: text, FirstVisit: 1},
		Held:      []doubt.Doubt{{Kind: doubt.TestsChanged, Message: short}, {Kind: doubt.Review, Message: "it is wrong"}},
		Request:   short,
		Assessment: doubt.Assessment{Account: short, OldTests: doubt.OldTestsNotTried, NewTests: "do not bite",
			ConfirmedBy: doubt.ByPerson, Verdict: doubt.Changes, Findings: short},
	}
}

func message(r evidence.Record) string {
	return "Subject\n\n" + strings.Join(r.Trailers(), "\n") + "\n"
}

func FuzzAnyTextSurvivesItsTrailers(f *testing.F) {
	for _, text := range []string{"go test ./...", "", " a ", `"quoted"`, "a\nLonghaul-Allowed: x y", "\xff\x00\u2028",
		strings.Repeat("日本 \\\"", 90), "`raw`", strings.Repeat("[no ci]\nfixes #1 ", 20)} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want := fullRecord(text)
		squashed := "Squashed:\r\n\r\n    " + strings.ReplaceAll(message(want), "\n", "\r\n    ") + "Signed-off-by: tester\n"
		for _, m := range []string{message(want), squashed} {
			assert.Empty(t, cmp.Diff([]evidence.Record{want}, evidence.Parse(m)))
		}
		for _, line := range want.Trailers() {
			assert.LessOrEqual(t, len(line), 100)
		}
		evidence.Parse("Longhaul-Task: t\n" + text)
	})
}

func TestAnEditedRecordShows(t *testing.T) {
	records := evidence.Parse(strings.Replace(message(fullRecord("x")), "Longhaul-Command: a\n", "", 1))
	require.Len(t, records, 1)
	assert.True(t, records[0].Altered)
}

func TestARecordWithoutADigestClaimsNoMoreThanTheFirstReleaseDid(t *testing.T) {
	lines := fullRecord("x").Trailers()
	want := evidence.Record{Task: "t", Step: "p/a", Fingerprint: "f00", Outcome: "proven", ShortDigest: "d1", By: "tester via cli",
		Partial: true}
	assert.Equal(t, []evidence.Record{want}, evidence.Parse(strings.Join(lines[:len(lines)-1], "\n")))
}

func TestLongProseIsCutShortOnce(t *testing.T) {
	r, long := fullRecord("x"), strings.Repeat("日本語 ", 50_000)
	r.Request, r.Account, r.Findings, r.Held[0].Message = long, long, long, long
	assert.Less(t, len(message(r)), 12_000)
	records := evidence.Parse(message(r))
	require.Len(t, records, 1)
	assert.False(t, records[0].Altered)
	assert.Equal(t, r.Trailers(), records[0].Trailers())
}

func TestProseGivesAForgeNoCommand(t *testing.T) {
	for _, command := range []string{"[skip ci]", "[CI SKIP]", "[no ci]", "Fixes #12", "closes: org/repo#3", "resolved https://x.test/issues/4"} {
		r := fullRecord("x")
		r.Account = "Done. " + command
		assert.NotContains(t, message(r), command)
		assert.Equal(t, []evidence.Record{r}, evidence.Parse(message(r)))
	}
}
