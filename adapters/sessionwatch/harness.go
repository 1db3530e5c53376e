package sessionwatch

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/longhaul/longhaul/bridge"
)

// A log is read from its end. The window starts at firstWindow, and grows until it shows the session's
// state or reaches lastWindow.
const (
	firstWindow = 64 << 10
	lastWindow  = 16 << 20
	maxDecoded  = 256 << 20
)

// readState returns the state of a session from the last records of its DeepSeek Harness log.
func readState(path string, size int64) (bridge.State, error) {
	if size == 0 {
		return bridge.Finished, nil // not yet begun
	}
	f, err := os.Open(path)
	if err != nil {
		return bridge.Unknown, err
	}
	defer f.Close()
	for window := int64(firstWindow); ; window *= 4 {
		tail := make([]byte, min(window, size))
		if _, err := f.ReadAt(tail, size-int64(len(tail))); err != nil {
			return bridge.Unknown, err
		}
		var r replay
		if strings.HasSuffix(path, ".jsonl") {
			r.read(bytes.NewReader(tail))
		} else if err := r.readFrames(tail); err != nil {
			return bridge.Unknown, err
		}
		if r.certain || r.state == bridge.Waiting || window >= min(size, lastWindow) {
			return r.state, nil
		}
	}
}

// A replay works out a session's state from consecutive records, starting anywhere in a log.
type replay struct {
	state bridge.State
	// certain is set once the start or end of a turn or step has been seen.
	certain bool
	asked   int
}

// readFrames reads the zstd frames that start in tail. Each holds whole records.
func (r *replay) readFrames(tail []byte) error {
	const frameMagic = "\x28\xB5\x2F\xFD"
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(128<<20))
	if err != nil {
		return err
	}
	defer decoder.Close()
	for start := bytes.Index(tail, []byte(frameMagic)); start >= 0; start = bytes.Index(tail, []byte(frameMagic)) {
		// Each frame is decoded separately, so that a frame truncated by a crash does not hide those after it.
		end := len(tail)
		if next := bytes.Index(tail[start+1:], []byte(frameMagic)); next >= 0 {
			end = start + 1 + next
		}
		if err := decoder.Reset(bytes.NewReader(tail[start:end])); err != nil {
			return err
		}
		r.read(io.LimitReader(decoder, maxDecoded))
		tail = tail[end:]
	}
	return nil
}

// leadingType finds the type of a record that is too long to parse.
var leadingType = regexp.MustCompile(`^\{\s*"type"\s*:\s*"([^"]*)"`)

func (r *replay) read(log io.Reader) {
	lines := bufio.NewReaderSize(log, 16<<10)
	for atStart := true; ; {
		line, err := lines.ReadSlice('\n')
		long := errors.Is(err, bufio.ErrBufferFull)
		var record struct{ Type string }
		if match := leadingType.FindSubmatch(line); atStart && match != nil {
			r.add(string(match[1]), line)
		} else if atStart && json.Unmarshal(line, &record) == nil {
			r.add(record.Type, line)
		}
		atStart = !long
		if err != nil && !long {
			return
		}
	}
}

// asksUser finds the call of the tool that waits for a person, in the start of a record.
var asksUser = regexp.MustCompile(`[{,]\s*"name"\s*:\s*"ask_user_question"`)

func (r *replay) add(recordType string, record []byte) {
	switch recordType {
	case "tool/call":
		if asksUser.Match(record) {
			r.state = bridge.Waiting
		}
	case "tool/result":
		if r.asked == 0 && r.state == bridge.Waiting {
			r.state = bridge.Working
		}
	case "session", "turn/end":
		*r = replay{state: bridge.Finished, certain: true}
	case "turn/start":
		*r = replay{state: bridge.Working, certain: true}
	case "approval/asked":
		r.state, r.asked = bridge.Waiting, r.asked+1
	case "approval/decided":
		r.asked = max(0, r.asked-1)
		if r.asked == 0 && r.state != bridge.Finished {
			r.state = bridge.Working
		}
	case "step/start", "step/end":
		if r.asked == 0 {
			r.state, r.certain = bridge.Working, true
		}
	}
}
