package toolschema

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type verdict string

type input struct {
	TaskID   string   `json:"sag_task_id,omitempty"`
	Verdict  verdict  `json:"decision,omitempty"`
	MaxCount int      `json:"max_count,omitempty"`
	Verbose  bool     `json:"verbose,omitempty"`
	Commands []string `json:"commands,omitempty"`
}

func decode(t *testing.T, arguments string) (input, []string, error) {
	s, err := For[input]([]Enum{EnumOf[verdict]("Approve", "Request Changes")})
	require.NoError(t, err)
	return Decode[input](s, []byte(arguments))
}

func TestDecodeForgives(t *testing.T) {
	for arguments, want := range map[string]input{
		``:                                    {},
		`null`:                                {},
		`"{\"verbose\":\"True\"}"`:            {Verbose: true},
		`{"task_id":1.10}`:                    {TaskID: "1.10"},
		`{"task_id":"a","sag_task_id":"a"}`:   {TaskID: "a"},
		`{"decision":"request_changes"}`:      {Verdict: "Request Changes"},
		`{"decision":"","max_count":null}`:    {},
		`{"max_count":" 5.0"}`:                {MaxCount: 5},
		`{"commands":"[\"a\",\"b\"]"}`:        {Commands: []string{"a", "b"}},
		`{"commands":"[ -f x ] && true"}`:     {Commands: []string{"[ -f x ] && true"}},
		`{"commands":"{ make; make test; }"}`: {Commands: []string{"{ make; make test; }"}},
	} {
		got, warnings, err := decode(t, arguments)
		require.NoError(t, err, arguments)
		assert.Equal(t, want, got, arguments)
		assert.Empty(t, warnings)
	}
}

func TestDecodeRefusesWhatItWouldHaveToGuess(t *testing.T) {
	for arguments, says := range map[string]string{
		`[1]`:                               "arguments: must be an object",
		`{} {}`:                             "arguments: not valid JSON",
		`{"task_id":"a","sag_task_id":"b"}`: "task_id: differs",
		`{"decision":"maybe"}`:              "decision: must be one of Approve, Request Changes",
		`{"max_count":1.5}`:                 "max_count: must be a whole number",
		`{"max_count":"NaN"}`:               "max_count: must be a whole number",
		`{"verbose":"perhaps"}`:             "verbose: must be true or false",
		`{"commands":[null]}`:               "commands[0]: must be a string, not null",
		`{"commands":"[\"a\","}`:            "commands: looks like JSON",
		`{"verbsoe":true}`:                  "did you mean verbose?",
		`{"maxCount":1}`:                    "did you mean max_count?",
		`{"id":"a"}`:                        "did you mean sag_task_id?",
	} {
		_, _, err := decode(t, arguments)
		assert.ErrorContains(t, err, says, arguments)
	}
}
