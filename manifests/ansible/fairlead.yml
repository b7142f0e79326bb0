# Installs or upgrades Fairlead on a k3s-ansible or Kubespray cluster. In a checkout:
#
#   make build image
#   ansible-playbook -i INVENTORY manifests/ansible/fairlead.yml -e fairlead_pool=192.168.1.240-250
#
# docs/reference/installers.md lists the variables, and the settings that the cluster's own playbook needs.
- name: Install Fairlead
  hosts: "{{ fairlead_hosts | default('k3s_cluster:k8s_cluster') }}"
  become: "{{ fairlead_become | default(true) }}"
  gather_subset: ["!all", "!min", platform]
  # A node without the image would stall the rollout.
  any_errors_fatal: true
  vars:
    checkout: "{{ playbook_dir }}/../.."
    platforms: {x86_64: amd64, aarch64: arm64, armv7l: armv7}
    tarball: "fairlead-image-linux-{{ platforms[ansible_facts.architecture] }}.tar"
    k3s: "{{ k3s_folder.stat.exists }}"
    # k3s imports this folder again at each start.
    image_folder: >-
      {{ fairlead_image_folder | default('/var/lib/rancher/k3s/agent/images' if k3s else '/var/lib/fairlead') }}
    ctr: "{{ fairlead_ctr | default('k3s ctr' if k3s else 'ctr') }}"
    kubectl: >-
      {{ fairlead_kubectl | default('k3s kubectl' if k3s else 'kubectl --kubeconfig /etc/kubernetes/admin.conf') }}
    server: "{{ fairlead_server | default((groups.master | default(groups.kube_control_plane)) | first) }}"
  environment:
    PATH: "{{ fairlead_path | default('/usr/local/bin:/usr/local/sbin:/usr/bin:/usr/sbin:/bin:/sbin') }}"

  tasks:
    - name: Check the pool and render the manifest
      ansible.builtin.command:
        argv: >-
          {{ [fairlead_cli | default(checkout ~ '/bin/fairlead'), 'manifests', '--pool', fairlead_pool]
          + fairlead_flags | default([]) }}
      delegate_to: localhost
      vars:
        ansible_become: false
      run_once: true
      changed_when: false
      register: manifest

    - name: Look for k3s
      ansible.builtin.stat:
        path: /var/lib/rancher/k3s/agent
      register: k3s_folder

    - name: Copy the image
      ansible.builtin.copy:
        src: "{{ fairlead_dist | default(checkout ~ '/dist') }}/{{ tarball }}"
        dest: "{{ image_folder }}/"
        mode: "0644"
      register: image

    # Always, because the kubelet may have collected an image that an earlier run imported.
    - name: Import the image
      ansible.builtin.shell: >-
        {{ ctr }} --namespace k8s.io images import - < {{ (image_folder ~ '/' ~ tarball) | quote }}
      changed_when: image.changed

    - name: Apply Fairlead and its pool
      ansible.builtin.command:
        cmd: "{{ kubectl }} apply -f -"
        stdin: "{{ manifest.stdout }}"
      when: inventory_hostname == server
      register: applied
      changed_when: applied.stdout_lines | reject('search', ' unchanged$') | list | length > 0

    - name: Wait until it has rolled out
      ansible.builtin.command: >-
        {{ kubectl }} --namespace metallb-system rollout status deployment,daemonset
        --selector app.kubernetes.io/name=fairlead --timeout 10m
      when: inventory_hostname == server
      changed_when: false
