package workflow

import "strings"

// maxHeld is how far below an open <!-- its end is looked for.
const maxHeld = 200

// read takes the next line. A <!-- in the middle of one begins a comment only
// if something closes it; otherwise an item is just talking about comments.
func (d *digest) read(line string) {
	if d.held == nil {
		open := -1
		if strings.Contains(line, "<!--") { // which is much quicker
			open = strings.LastIndex(line, " <!--")
		}
		if open < 0 || d.closer != "" || strings.Contains(line[open:], "-->") || strings.Contains(line[open:], "`") {
			d.add(line, false)
			return
		}
	}
	d.held = append(d.held, line)
	isArrow := bullet.MatchString(strings.TrimSpace(line)) && !strings.HasSuffix(strings.TrimSpace(line), "-->")
	switch {
	case len(d.held) == 1:
	case strings.Contains(line, "<!--") || len(d.held) > maxHeld:
		d.release(false)
	case strings.Contains(line, "-->") && !isArrow:
		d.release(true)
	}
}

func (d *digest) release(isComment bool) {
	held := d.held
	d.held = nil
	d.add(held[0], isComment)
	for _, line := range held[1:] {
		d.read(line)
	}
}

// finish is for the end of the file.
func (d *digest) finish() {
	for d.held != nil {
		d.release(false)
	}
}
