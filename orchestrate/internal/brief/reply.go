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

	// Question is for a person, who may pick one of Choices. Remaining is what the agent says is still to do, and
	// FollowUps is further work that it suggests. They come from the keys question, choices, remaining and follow_ups.
	Question  string   `json:"-"`
	Choices   []string `json:"-"`
	Remaining string   `json:"-"`
	FollowUps []string `json:"-"`
}

// A replyObject is a JSON object in an answer. Each of its own fields is nil if the key is missing.
type replyObject struct {
	Reply
	Question  texts `json:"question"`
	Choices   texts `json:"choices"`
	Remaining texts `json:"remaining"`
	FollowUps texts `json:"follow_ups"`
}

func (o replyObject) hasTexts() bool {
	return o.Question != nil || o.Remaining != nil || o.FollowUps != nil
}

// texts is the value of a key that may be a string or a list. Null and the usual ways to say "none" make it empty.
type texts []string

// UnmarshalJSON never fails, so that one odd value does not spoil the other keys. An object is kept as JSON, and a
// number or a boolean counts as a missing key unless it is in a list.
func (t *texts) UnmarshalJSON(data []byte) error {
	var items []json.RawMessage
	if json.Unmarshal(data, &items) != nil {
		if data[0] != '"' && data[0] != '{' {
			return nil
		}
		items = []json.RawMessage{data}
	}
	*t = texts{}
	for _, item := range items {
		var s string
		if json.Unmarshal(item, &s) != nil {
			s = string(item)
		}
		s = strings.TrimSpace(text.Printable(s))
		isEmpty := s == "" || s == "{}" || s == "[]"
		// In a list of several, "None" may be a real choice.
		saysNone := len(items) == 1 && slices.Contains([]string{"none", "nothing", "n/a", "null"}, strings.ToLower(strings.TrimSuffix(s, ".")))
		if !isEmpty && !saysNone {
			*t = append(*t, s)
		}
	}
	return nil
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
	maxFindings, maxWords = 8 << 10, 15 << 10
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
// that has any of a reply's keys counts, and so do the last verdict, question, remaining work and follow-ups.
type ReplyReader struct {
	last replyObject
	// shown holds the objects that the agent could have copied.
	shown []replyObject
	words *clip.Buffer
	// unread is the end of the answer so far.
	unread []byte
}

// NewReplyReader returns a reader that ignores any verdict, question, remaining work or follow-ups that are also in one of
// the texts that the agent was shown. An agent that echoes its brief, or prints the diff, has therefore given none.
func NewReplyReader(shown ...string) *ReplyReader {
	r := &ReplyReader{words: clip.New(maxWords, maxWords)}
	for _, s := range shown {
		scanReplies([]byte(s), false, io.Discard, func(o replyObject) { r.shown = append(r.shown, o) })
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
	reply := r.last.Reply
	reply.Question, reply.Remaining = strings.Join(r.last.Question, "\n"), strings.Join(r.last.Remaining, "\n")
	reply.Choices, reply.FollowUps = append([]string(nil), r.last.Choices...), append([]string(nil), r.last.FollowUps...)
	reply.Fix = cmp.Or(reply.Fix, reply.FixDescription)
	reply.Words = strings.TrimSpace(emptyFences.Replace(r.words.String()))
	return reply
}

// emptyFences removes the code block that is left when the JSON is taken out of it.
var emptyFences = strings.NewReplacer("```json\n\n```", "", "```\n\n```", "")

func (r *ReplyReader) take(o replyObject) {
	copied := func(s replyObject) bool { return s.Verdict == o.Verdict && bytes.Equal(s.Findings, o.Findings) }
	if o.hasKeys() {
		if o.Verdict == "" || slices.ContainsFunc(r.shown, copied) {
			o.Verdict, o.Findings = r.last.Verdict, r.last.Findings
		}
		r.last.Reply = o.Reply
	}
	isOwn := func(key func(replyObject) texts) bool {
		return key(o) != nil && !slices.ContainsFunc(r.shown, func(s replyObject) bool { return key(s) != nil && slices.Equal(key(s), key(o)) })
	}
	if isOwn(func(o replyObject) texts { return o.Question }) {
		r.last.Question, r.last.Choices = o.Question, o.Choices
	}
	if isOwn(func(o replyObject) texts { return o.Remaining }) {
		r.last.Remaining = o.Remaining
	}
	if isOwn(func(o replyObject) texts { return o.FollowUps }) {
		r.last.FollowUps = o.FollowUps
	}
}

// isQuotedData reports whether an object is more likely data that the agent quotes, such as an entry of a quiz, than its
// reply: it has keys that no reply has, and more words follow it.
func isQuotedData(object, rest []byte) bool {
	strict := json.NewDecoder(bytes.NewReader(object))
	strict.DisallowUnknownFields()
	return len(bytes.Trim(rest, "` \t\r\n")) > 0 && strict.Decode(&replyObject{}) != nil
}

// scanReplies calls found for each JSON object in data that has any of a reply's keys, and writes all else to words. If more
// data is to come, it stops at an object that may end there, and returns what it has not read.
func scanReplies(data []byte, more bool, words io.Writer, found func(replyObject)) (unread []byte) {
	for len(data) > 0 {
		var reply replyObject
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
				reply, length = replyObject{}, max(length, 1)
			}
		}
		if reply.hasKeys() || reply.hasTexts() && !isQuotedData(data[:length], data[length:]) {
			found(reply)
		} else {
			_, _ = words.Write(data[:length]) // the writers are in memory
		}
		data = data[length:]
	}
	return nil
}
