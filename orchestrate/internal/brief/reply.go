package brief

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/longhaul/longhaul/methodology"
)

// A Reply is the structured part of an agent's answer.
type Reply struct {
	Options        []methodology.Option `json:"options"`
	Verdict        string               `json:"verdict"`
	Findings       json.RawMessage      `json:"findings"`
	Hypothesis     string               `json:"hypothesis"`
	Fix            string               `json:"fix"`
	FixDescription string               `json:"fix_description"`
	CommitMessage  string               `json:"commit_message"`
	NoChangeReason string               `json:"no_change_reason"`
}

// ParseReply returns the last JSON object in an answer that has any of a reply's keys.
func ParseReply(answer string) (last Reply) {
	for start := strings.IndexByte(answer, '{'); start >= 0; start = strings.IndexByte(answer, '{') {
		var r Reply
		dec := json.NewDecoder(strings.NewReader(answer[start:]))
		length := 1
		if dec.Decode(&r) == nil {
			length = int(dec.InputOffset())
			r.Fix = cmp.Or(r.Fix, r.FixDescription)
			if len(r.Options) > 0 || r.Verdict+r.Hypothesis+r.Fix+r.CommitMessage+r.NoChangeReason != "" {
				last = r
			}
		}
		answer = answer[start+length:]
	}
	return last
}

// FindingsText returns the findings if they are a JSON string, and otherwise the JSON that the agent wrote.
func (r Reply) FindingsText() (findings string) {
	if json.Unmarshal(r.Findings, &findings) != nil {
		return string(r.Findings)
	}
	return findings
}
