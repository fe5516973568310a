<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">
<nvidia_smi_log><timestamp>Fri Dec 25 11:52:53 2026</timestamp><driver_version>580.1</driver_version>
<gpu id="00000000:3E:00.0"><product_name>A100</product_name><uuid>GPU-ab</uuid>
<mig_devices><mig_device><gpu_instance_id>2</gpu_instance_id><fb_memory_usage><total>90 MiB</total><used>9 MiB</used></fb_memory_usage></mig_device></mig_devices>
<fb_memory_usage><total>900 MiB</total><reserved>10 MiB</reserved><used>90 MiB</used><free>800 MiB</free></fb_memory_usage>
<processes><process_info><pid>7</pid><type>C</type><process_name>python</process_name><used_memory>80 MiB</used_memory></process_info></processes>
</gpu></nvidia_smi_log>
