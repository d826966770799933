<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="refine eval" tests="{{ cases | length }}" failures="{{ failures }}" errors="0">
    {%- for stage, failure in cases %}
    <testcase classname="refine.eval" name="FID ({{ network }}), {{ stage }}">
      {%- if failure %}
      <failure message="{{ failure }}"/>
      {%- endif %}
    </testcase>
    {%- endfor %}
    <system-out>{{ text }}</system-out>
  </testsuite>
</testsuites>

