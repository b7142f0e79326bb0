package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/version"
)

// writeDist writes every file that a release offers for download, and their sums as sha256sum -c reads them.
func (r *release) writeDist(ctx context.Context) error {
	archives, err := r.archives(ctx)
	if err != nil {
		return err
	}
	files, err := r.manifests()
	if err != nil {
		return err
	}
	chart, err := r.chart()
	if err != nil {
		return err
	}
	files = append(files, chart)
	for _, a := range archives {
		files = append(files, a.file)
	}
	if r.url != "" {
		krew, err := r.krewManifest(archives)
		if err != nil {
			return err
		}
		files = append(files, krew)
	}
	sums := file{name: "SHA256SUMS"}
	for _, f := range files {
		sums.content = fmt.Appendf(sums.content, "%x  %s\n", sha256.Sum256(f.content), f.name)
	}
	for _, f := range append(files, sums) {
		if err := r.writeFile(f); err != nil {
			return err
		}
	}
	return nil
}

func (r *release) writeFile(f file) error {
	return r.write(f.name, func(w io.Writer) error {
		_, err := io.Copy(w, bytes.NewReader(f.content))
		return err
	})
}

// manifests returns the two files of manifests/, with the release's image in them.
func (r *release) manifests() ([]file, error) {
	in, err := install.New()
	if err != nil {
		return nil, err
	}
	in.Values.Image = install.Image{Repository: r.repository, Tag: version.Tag(r.version)}
	plain, err := in.Render()
	if err != nil {
		return nil, err
	}
	if err := in.ReplaceMetalLB(); err != nil {
		return nil, err
	}
	replacing, err := in.Render()
	return []file{{name: "fairlead.yaml", content: plain}, {name: "replace-metallb.yaml", content: replacing}}, err
}
