package brief

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/clip"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task/doubt"
)

// A Reply is what an agent answered.
type Reply struct {
	// Words is the answer without the JSON that has a reply's keys. The middle of a long one is left out.
	Words string `json:"-"`

	Options        []methodology.Option `json:"options"`
	Verdict        string               `json:"verdict"`
	Findings       json.RawMessage      `json:"findings"`
	Hypothesis     string               `json:"hypothesis"`
	Fix            string               `json:"fix"`
	FixDescription string               `json:"fix_description"`
	CommitMessage  string               `json:"commit_message"`
	NoChangeReason string               `json:"no_change_reason"`
}

func (r Reply) hasKeys() bool {
	return len(r.Options) > 0 || r.Verdict+r.Hypothesis+r.Fix+r.FixDescription+r.CommitMessage+r.NoChangeReason != ""
}

// Account returns what the agent says that it did, or why it did nothing.
func (r Reply) Account() string { return cmp.Or(r.Words, r.NoChangeReason, r.Fix) }

const (
	// maxObject is the size up to which a JSON object in an answer is sure to be read.
	maxObject = 4 << 20
	// maxFindings limits the findings that are stored with a task, and maxWords each end of a reply's words.
	maxFindings, maxWords = 8 << 10, 4 << 10
)

// Review returns a reviewer's verdict, or "" if the reply has none. If it asks for changes, findings is never empty.
func (r Reply) Review() (verdict doubt.Verdict, findings string) {
	verdict = doubt.Verdict(strings.ToLower(strings.TrimSpace(r.Verdict)))
	if json.Unmarshal(r.Findings, &findings) != nil && string(r.Findings) != "[]" {
		findings = string(r.Findings)
	}
	findings = text.Printable(findings)
	switch {
	case verdict != doubt.Pass && verdict != doubt.Changes:
		return "", ""
	case verdict == doubt.Changes && text.Blank(findings):
		findings = cmp.Or(text.Printable(r.Words), "The reviewer did not say what must change.")
	}
	return verdict, text.Head(findings, maxFindings)
}

// A ReplyReader is an [io.Writer] that finds the reply in an answer of any length, in bounded memory. The last JSON object
// that has any of a reply's keys counts, and so does the last verdict.
type ReplyReader struct {
	last Reply
	// shown holds the verdicts that the agent could have copied.
	shown []Reply
	words *clip.Buffer
	// unread is the end of the answer so far.
	unread []byte
}

// NewReplyReader returns a reader that ignores any verdict that is also in one of the texts that the agent was shown.
// An agent that echoes its brief, or prints the diff, has therefore given none.
func NewReplyReader(shown ...string) *ReplyReader {
	r := &ReplyReader{words: clip.New(maxWords, maxWords)}
	for _, s := range shown {
		scanReplies([]byte(s), false, io.Discard, func(reply Reply) { r.shown = append(r.shown, reply) })
	}
	return r
}

// Write never fails.
func (r *ReplyReader) Write(p []byte) (int, error) {
	r.unread = append(r.unread, p...)
	if len(r.unread) > 2*maxObject {
		r.unread = bytes.Clone(scanReplies(r.unread, true, r.words, r.take))
	}
	return len(p), nil
}

// Reply returns the reply, once the whole answer has been written.
func (r *ReplyReader) Reply() Reply {
	r.unread = scanReplies(r.unread, false, r.words, r.take)
	reply := r.last
	reply.Fix = cmp.Or(reply.Fix, reply.FixDescription)
	reply.Words = strings.TrimSpace(emptyFences.Replace(r.words.String()))
	return reply
}

// emptyFences removes the code block that is left when the JSON is taken out of it.
var emptyFences = strings.NewReplacer("```json\n\n```", "", "```\n\n```", "")

func (r *ReplyReader) take(reply Reply) {
	copied := func(s Reply) bool { return s.Verdict == reply.Verdict && bytes.Equal(s.Findings, reply.Findings) }
	if reply.Verdict == "" || slices.ContainsFunc(r.shown, copied) {
		reply.Verdict, reply.Findings = r.last.Verdict, r.last.Findings
	}
	r.last = reply
}

// scanReplies calls found for each JSON object in data that has any of a reply's keys, and writes all else to words. If more
// data is to come, it stops at an object that may end there, and returns what it has not read.
func scanReplies(data []byte, more bool, words io.Writer, found func(Reply)) (unread []byte) {
	for len(data) > 0 {
		var reply Reply
		length := bytes.IndexByte(data, '{')
		switch {
		case length < 0:
			length = len(data)
		case length == 0:
			decoder := json.NewDecoder(bytes.NewReader(data))
			err := decoder.Decode(&reply)
			if more && errors.Is(err, io.ErrUnexpectedEOF) && len(data) <= maxObject {
				return data
			}
			length = int(decoder.InputOffset())
			if err != nil {
				reply, length = Reply{}, max(length, 1)
			}
		}
		if reply.hasKeys() {
			found(reply)
		} else {
			_, _ = words.Write(data[:length]) // the writers are in memory
		}
		data = data[length:]
	}
	return nil
}
